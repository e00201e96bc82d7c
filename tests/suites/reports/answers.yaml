# Each folder recreates the mechanism of a public report in new code. The answers are model-labelled:
# each was checked by applying the fix or removing the cause, and none comes from `why`. Where a thread gives
# only the mechanism, the details are invented.
#
# run:   argument lists for `benchgrid run`, in order. The last fails, unless `why` has --hunt.
#        A mapping is a run of the `current` engine in a new virtual environment, which replaces the one
#        before. `install` has the arguments for pip, and `python` is the name that the interpreter is run by.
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

belief-updates:
  source: https://github.com/infer-actively/pymdp/pull/452
  story: >-
    A test compares JAX's beliefs with NumPy's on a model that it draws with no seed. The rounding error has
    a long tail, which now and then passes the tolerance.
  run: [[--repeat, "200", --, -k, test_backends_agree]]
  why: [test_backends_agree]
  verdict: seed
  names: [numpy]

cell-discharge:
  source: https://github.com/pybamm-team/PyBaMM/issues/3925
  story: >-
    A test demands that a second solve with JAX takes less time than the first. The two do nearly the same
    work, so noise in the timing decides.
  run: [[--repeat, "100", --, -k, test_solving_again]]
  why: [test_solving_again]
  verdict: flaky
  names: []

fibre-bundles:
  source: https://github.com/yeatmanlab/pyAFQ/pull/929
  story: >-
    A test fails now and then because nothing fixes its seed. The thread gives only that much, so the source,
    a RandomState that the library makes for itself, is invented.
  run: [[--repeat, "100"]]
  why: [test_most_of_the_tract_is_kept]
  verdict: seed
  names: [numpy]

grouped-means:
  source: https://github.com/pydata/xarray/pull/9715
  story: >-
    CI has the optional package flox, and a maintainer's machine does not. The library's own code for
    grouping, which only then runs, has a bug. The bug itself, a group for missing labels, is invented.
  run:
    - install: [numpy==2.2.6, pandas==2.2.3, scipy==1.15.3, flox==0.9.14]
    - install: [numpy==2.2.6, pandas==2.2.3, scipy==1.15.3]
  why: [test_unlabelled_values_are_left_out]
  verdict: machine
  names: [flox]

latent-previews:
  source: https://github.com/Comfy-Org/ComfyUI/pull/16142
  story: >-
    A module asks torch for a GPU as it is imported, unless a flag is set. In the whole suite another file of
    tests has set the flag by then. A folder that runs alone cannot be collected with a CPU build of torch.
  run: [[], [--, --ignore, tests/models]]
  why: [tests/previews/test_thumbnails.py]
  verdict: needs
  names: [test_decoder.py]

luminosity-counts:
  source: https://github.com/skypyproject/skypy/issues/52
  story: >-
    New code needs SciPy, which one CI service does not install. The passing run stands for the machine of
    the code's author.
  run:
    - install: [numpy==2.2.6, scipy==1.15.3]
    - install: [numpy==2.2.6]
  why: [test_counts_with_a_flat_slope]
  verdict: machine
  names: [scipy]

molecule-files:
  source: https://github.com/MDAnalysis/mdanalysis/issues/2939
  story: >-
    The tests pass on a checkout, here an editable install, and fail on the installed package, which lacks
    the data file nitrogen.geom. The pattern of package data that leaves it out is invented.
  run:
    - install: [numpy==2.2.6, --editable, .]
    - install: [numpy==2.2.6, .]
  why: [test_triple_bond]
  verdict: machine
  names: [molfiles]

ocean-palettes:
  source: https://github.com/holoviz/colorcet/issues/89
  story: >-
    A test expects to get back the very colour map that the library registered. A distribution's newer
    matplotlib returns a copy.
  run: [[]]
  why: [test_palettes_are_found_by_name]
  verdict: package
  names: [matplotlib, 3.6.0]

palette-picker:
  source: https://github.com/SasView/sasview/issues/4000
  story: >-
    A test counts the colour maps that a dialogue offers, and a new release of matplotlib has more of them.
  run: [[]]
  why: [test_fresh_dialogue]
  verdict: package
  names: [matplotlib, 3.11.0]

# On the days when it fails by itself, it is skipped.
particle-moments:
  source: https://github.com/blackjax-devs/blackjax/pull/887
  story: >-
    The cause is the date, from which the tests make their JAX key. On some days the sample's spread misses
    the tolerance in every run, and on the others in none.
  run: [[]]
  why: [test_moments_match_the_source, --hunt]
  verdict: machine
  names: []

sample-influence:
  source: https://github.com/aai-institute/pyDVL/pull/115
  story: >-
    Nothing seeds torch, so a model starts from other weights in each run. From some of them, its few steps
    of training do not get close enough. The thread gives only the missing seed, so the model is invented.
  run: [[--repeat, "100"]]
  why: [test_clean_samples_have_no_influence]
  verdict: seed
  names: [torch]

stencil-writer:
  source: https://github.com/numpy/numpy/issues/6718
  story: >-
    The cause is the name that the interpreter is run by. A test gives a script's name the suffix of the
    interpreter's, but the script is installed without one. It passes under `python`, and fails under
    `python3` of an equal virtual environment.
  run:
    - install: [numpy==2.2.6, .]
    - {install: [numpy==2.2.6, .], python: python3}
  why: [test_command_prints_the_weights]
  verdict: machine
  names: []
