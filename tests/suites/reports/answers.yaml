# Each folder recreates the mechanism of a public report in new code. The answers are model-labelled:
# each was checked by applying the fix or removing the cause, and none comes from `why`. Where a thread gives
# only the mechanism, the details are invented.
#
# run:   argument lists for `benchgrid run`, in order. The last fails, unless `why` has --hunt.
# why:   the arguments for `benchgrid why`.
# names: strings that must all appear in the JSON of `cause`.

cell-atlas:
  source: https://github.com/quadbio/cellmapper/pull/83
  story: >-
    Two xdist workers share a cache of datasets. One finds the file while the other is still writing it,
    and its fixture reads half an archive.
  run: [[]]
  why: [test_cells_map_to_themselves]
  verdict: concurrency
  names: [test_rows_sum_to_one]

dome-camera:
  source: https://github.com/yt-project/yt/pull/4677
  story: >-
    A camera divides zero by zero at its centre, and warnings are errors. The whole suite passes only
    because an earlier module's set-up silences NumPy's floating-point warnings for good.
  run: [[], [--, -k, test_cameras or test_colours]]
  why: [test_dome]
  verdict: needs
  names: [test_chords.py]

droplet-breakup:
  source: https://github.com/open-atmos/PySDM/pull/1201
  story: >-
    The library clears a new buffer by multiplying it by zero, which leaves in place any NaN that the
    memory held before.
  run: [[]]
  why: [test_every_droplet_leaves_a_fragment]
  verdict: uninitialised
  names: ["droplets/storage.py:10"]

# The first run is of the folder as it stands, committed. The second comes after all of history/.
feature-scaling:
  source: https://github.com/scikit-learn/scikit-learn/issues/19932
  story: >-
    A branch passes its own tests and is merged without a test that the main line has gained meanwhile,
    which it breaks. The thread gives only that much, so the change itself, a cast to float64, is invented.
  run: [[], []]
  why: [test_single_precision_is_kept]
  verdict: commit
  names: [numerals]

graph-search:
  source: https://github.com/pgmpy/pgmpy/pull/3303
  story: >-
    A greedy search for a graph takes the first of several links with equal scores, and the order of its
    nodes follows string hashes. With some hash seeds it misses more links than the test allows.
  run: [[--repeat, "40", --fresh, --, -k, test_most_links_are_found]]
  why: [test_most_links_are_found]
  verdict: setting
  names: [PYTHONHASHSEED]

kernel-export:
  source: https://github.com/apache/tvm/pull/5824
  story: >-
    A test calls the exit handler that removes temporary folders, and so destroys their registry. Any later
    test that wants such a folder raises.
  run: [[]]
  why: [test_quantised_weights_reload]
  verdict: order
  names: [test_nothing_outlives_the_process]

# It fails only on a CPU with AVX-512.
lazy-roots:
  source: https://github.com/evalf/nutils/pull/770
  story: >-
    The library takes a square root as a power, and the test compares that tightly with NumPy's sqrt. The
    AVX-512 kernel of power rounds differently.
  run: [[]]
  why: ["test_agrees_with_numpy[root]"]
  verdict: setting
  names: [isa]

# Since Python 3.7 the C locale turns UTF-8 mode on, so the failure takes both LC_ALL=C and PYTHONUTF8=0.
legacy-imports:
  source: https://github.com/scipy/scipy/issues/5694
  story: >-
    A test scans the package's sources without giving an encoding, and one of them is not ASCII. It fails
    where the locale is C, as in a packager's build.
  run: [[]]
  why: [test_nothing_uses_the_legacy_module, --hunt]
  verdict: setting
  names: [LC_ALL]

level-plots:
  source: https://github.com/qutip/qutip/pull/2798
  story: >-
    A job holds matplotlib at an old release and treats warnings as errors. pyparsing, which the project
    never names, then deprecates functions that this matplotlib calls.
  run: [[]]
  why: [test_one_line_per_level]
  verdict: package
  names: [pyparsing, 3.3.0]

line-finder:
  source: https://github.com/scikit-image/scikit-image/pull/6929
  story: >-
    The tests seed NumPy's global generator, but the function that they call makes its own with no seed.
    Now and then all of its samples hold an outlier.
  run: [[--repeat, "600"]]
  why: [test_outliers_are_ignored]
  verdict: seed
  names: [numpy-fresh]

series-text:
  source: https://github.com/numpy/numpy/pull/17957
  story: >-
    A test sets a printing flag on a subclass, where it hides the base class's flag from then on. That test
    comes last in its file, so only a shuffled run shows that the switch of style has stopped working.
  run: [[], [--shuffle, "7"]]
  why: [test_switching_styles]
  verdict: order
  names: [test_negative_weights]

table-preview:
  source: https://github.com/astropy/astropy/pull/19751
  story: >-
    A test expects a wide table to fill the screen. A shell in a large window exports its width, which is
    more than the table has.
  run: [[]]
  why: [test_big_table_fills_the_screen]
  verdict: setting
  names: [COLUMNS]
