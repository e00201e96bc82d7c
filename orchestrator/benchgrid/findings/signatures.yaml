# Known kinds of failure, by id. Every scalar is read as text.
#
# patterns        a list, in which each entry has:
#   line          a Python regex, searched in single stripped lines
#   with          optionally, a regex that must be somewhere in the same log for the line to count
#   source        where the words of `line` were seen, or a list of such places; the file does not load without it
# cause, remedy   a sentence or two each, printed under a failure
#
# A source has one of three forms:
#   owner/repository:path            a file on GitHub, with @tag or @commit before the colon for an older wording
#   FILE in PACKAGE VERSION          a binary or a header that holds the string
#   https://github.com/.../issues/N  a public thread that quotes the line
# Where a program fills in a template, such as the loader's "undefined symbol: %s", the source has the template.
#
# A line may have a timestamp or pytest's `E` in front, so do not anchor with ^. Start with literal text, which
# `re` finds fastest, and bound every repeat (.{0,80}), because a line can repeat that text many times.

tolerance:
  patterns:
    - line: 'Not equal to tolerance'
      source: numpy/numpy:numpy/testing/_private/utils.py
    - line: 'Arrays are not almost equal'
      source: numpy/numpy:numpy/testing/_private/utils.py
    - line: 'Items are not equal to \d{1,3} significant digits'
      source: numpy/numpy:numpy/testing/_private/utils.py
    - line: ' are not equal to \d{1,20} ULP'
      source: numpy/numpy:numpy/testing/_private/utils.py
    - line: 'Tensor-likes are not close'
      source: pytorch/pytorch:torch/testing/_comparison.py
    - line: 'Scalars are not close'
      source: pytorch/pytorch:torch/testing/_comparison.py
    - line: 'Tensors failed to compare as equal! ?With rtol'
      source: https://github.com/pytorch/pytorch/issues/59793
    - line: 'Jacobian (?:computed with forward mode )?mismatch for output \d'
      source: pytorch/pytorch:torch/autograd/gradcheck.py
    - line: 'not close (?:where|dif) = '
      source: tensorflow/tensorflow:tensorflow/python/framework/test_util.py
    - line: 'Values not approximately equal'
      source: google-deepmind/chex:chex/_src/asserts.py
    - line: ' within (?:\d{1,3} places|[\d.e+-]{1,30} delta) \('
      source: python/cpython:Lib/unittest/case.py
    - line: ' == [^ ]{1,60} ± \d'
      source: pytest-dev/pytest:src/_pytest/approx.py
    - line: 'Expected: [^ ]{1,60} ± \d'
      source: pytest-dev/pytest:src/_pytest/approx.py
    - line: ' == approx\([\[({]'
      source: pytest-dev/pytest:src/_pytest/approx.py
    - line: 'where (?:np\.)?False_? = (?:<(?:built-in )?(?:function|method) )?(?:allclose|isclose)\b'
      source: pytest-dev/pytest:src/_pytest/assertion/util.py
  cause: A numeric comparison exceeded its tolerance.
  remedy: >-
    Before you loosen the test, run `benchgrid fix`. It widens a tolerance only if it can show that
    the error is rounding.

gpu-memory:
  patterns:
    - line: 'failed to create cublas handle: '
      source:
        - libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
        - https://github.com/tensorflow/tensorflow/issues/9489
    - line: 'CUBLAS_STATUS_NOT_INITIALIZED when calling .?cublasCreate'
      source: https://github.com/EleutherAI/lm-evaluation-harness/issues/1689
    - line: 'CUBLAS_STATUS_ALLOC_FAILED'
      source: cupy/cupy:cupy_backends/cuda/libs/cublas.pyx
    - line: 'CUDNN_STATUS_ALLOC_FAILED'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: 'CUSOLVER_STATUS_INTERNAL_ERROR, when calling .?cusolverDnCreate'
      source: https://github.com/JIA-Lab-research/UVTR/issues/13
    - line: 'CUDA_ERROR_OUT_OF_MEMORY'
      source: cuda.h in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA (?:error: )?out of memory'
      source:
        - https://github.com/fudan-generative-vision/hallo/issues/143
        - https://github.com/albertpumarola/GANimation/issues/34
    - line: 'cuda runtime error \(2\) ?: out of memory'
      source: https://github.com/jiesutd/NCRFpp/issues/121
    - line: 'cudaErrorMemoryAllocation'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'HIP out of memory'
      source: https://github.com/pytorch/pytorch/issues/138002
    - line: 'cupy\.cuda\.memory\.OutOfMemoryError: '
      source: cupy/cupy:cupy/cuda/memory.pyx
    - line: 'CUDA runtime implicit initialization on GPU:\d{1,3} failed\. Status: out of memory'
      source: https://github.com/google-research/bert/issues/791
    # XLA on a CPU says "Out of memory allocating".
    - line: 'Out of memory while trying to allocate \d'
      source: openxla/xla:xla/stream_executor/integrations/tf_allocator_adapter.cc
    - line: 'Failed to allocate request for \S{1,20} \(\d{1,20}B\) on device ordinal'
      source: openxla/xla:xla/stream_executor/stream_executor_address_allocator.cc
    - line: 'Failed to allocate \d{1,20} bytes for new constant'
      source: https://github.com/kalininalab/alphafold_non_docker/issues/55
    - line: 'OOM when allocating tensor .{0,200}device:GPU:\d'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    # With a freed_by_count, TensorFlow is only trying out a faster algorithm.
    - line: 'Allocator \(GPU_\w{1,20}\) ran out of memory trying to allocate (?![\d.]{1,12}\w{1,3} with freed_by_count)'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: 'Dst tensor is not initialized'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: 'Blas (?:[xS]?GEMM|xGEMMBatched|xGEMV) launch failed'
      source:
        - https://github.com/tensorflow/tensor2tensor/issues/1456
        - https://github.com/Tencent/PocketFlow/issues/255
        - https://github.com/QingyongHu/RandLA-Net/issues/36
        - libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
  cause: >-
    The GPU probably ran out of memory. By default JAX and TensorFlow each reserve most
    of it, which leaves little for a second framework or process.
  remedy: >-
    Set XLA_PYTHON_CLIENT_PREALLOCATE=false and TF_FORCE_GPU_ALLOW_GROWTH=true, as
    benchgrid's CUDA cells do. Hide the GPU from a framework that only feeds data.

host-memory:
  patterns:
    - line: 'Unable to allocate [\d.]{1,12} \w{1,5} for an array with shape'
      source: numpy/numpy:numpy/_core/_exceptions.py
    - line: "DefaultCPUAllocator: can't allocate memory"
      source: libc10.so in libtorch 2.13.0
    # CuPy says the same of a GPU, with commas in the number.
    - line: 'RESOURCE_EXHAUSTED: Out of memory allocating \d{1,20} bytes'
      source: libjax_common.so in jaxlib 0.12.2
    - line: 'Out of host memory while trying to allocate \d'
      source: openxla/xla:xla/stream_executor/integrations/tf_allocator_adapter.cc
    - line: 'OOM when allocating tensor .{0,200}device:CPU:\d'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: "std::bad_alloc(?:'|$)"
      source: libstdc++.so.6 in libstdc++6 12.2.0
    - line: '\[Errno 12\] Cannot allocate memory'
      source: bminor/glibc:sysdeps/gnu/errlist.h
    - line: 'OpenBLAS error: Memory allocation still failed'
      source: libopenblas.so.0 in libopenblas 0.3.34
  cause: >-
    The process could not get the main memory that it asked for. A wrong shape can also ask for
    far too much.
  remedy: >-
    Check the size in the message. If it is right, raise `memory`, or run fewer workers or
    smaller batches.

jit-memory:
  patterns:
    - line: 'LLVM compilation error: Cannot allocate memory'
      source:
        - libjax_common.so in jaxlib 0.12.2
        - https://github.com/pasteurlabs/mosaic/issues/15
    - line: 'MappedMemory failed with error: Cannot allocate memory'
      source:
        - libjax_common.so in jaxlib 0.12.2
        - https://github.com/pasteurlabs/mosaic/issues/15
    - line: 'Unable to allocate section memory!'
      source: libjax_common.so in jaxlib 0.12.2
  cause: >-
    XLA could not map memory for compiled code. A process that compiles very many functions can
    reach Linux's limit on mappings while memory is still free.
  remedy: >-
    Call `jax.clear_caches()` between tests, split them over more processes, or raise
    `vm.max_map_count`. If memory is short, raise `memory`.

worker-killed:
  patterns:
    - line: 'DataLoader worker \(pid \d{1,10}\) is killed by signal: Killed'
      source: pytorch/pytorch:torch/csrc/DataLoader.cpp
    - line: 'failed \(exitcode: -9\) local_rank'
      source: pytorch/pytorch:torch/distributed/elastic/multiprocessing/api.py
    - line: 'process \d{1,5} terminated with signal SIGKILL'
      source: pytorch/pytorch:torch/multiprocessing/spawn.py
    - line: ': line \d{1,6}: {1,8}\d{1,10} Killed\b'
      source: https://github.com/jade-hpc-gpu/jade-hpc-gpu.github.io/issues/136
  cause: >-
    A child process was ended by SIGKILL. Linux does that when memory runs out, but so can a
    scheduler or a user.
  remedy: >-
    Look for the out-of-memory killer in the kernel's log. If it was that, raise `memory` or use
    fewer workers.

fork-after-init:
  patterns:
    - line: 'Cannot re-initialize CUDA in forked subprocess'
      source: pytorch/pytorch:torch/cuda/__init__.py
    - line: 'os\.fork\(\) is incompatible with multithreaded code'
      source: jax-ml/jax:jax/_src/xla_bridge.py
    - line: 'fork\(\) called from a process already using GNU OpenMP'
      source: numba/numba:numba/np/ufunc/omppool.cpp
    - line: 'threading in combination with fork-based multiprocessing'
      source: libtorch_cpu.so in libtorch 2.13.0
    - line: 'CUDA_ERROR_NOT_INITIALIZED'
      with: &fork 'popen_fork\.py|Fork(?:PoolWorker|Process)-\d|os\.fork\(\)|use of fork\(\)|in DataLoader worker process'
      source: cuda.h in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA error: initialization error'
      with: *fork
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'cudaErrorInitializationError'
      with: *fork
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
  cause: >-
    A process forked after CUDA or a thread pool had started, so the child may abort or
    hang. JAX also warns of this in runs that are fine.
  remedy: Use the `spawn` or `forkserver` start method, or fork before the framework starts.

start-method:
  patterns:
    - line: 'An attempt has been made to start a new process before the'
      source: python/cpython:Lib/multiprocessing/spawn.py
  cause: >-
    The code assumes one way of starting processes, and another is in use. The default depends
    on the system and on Python's version.
  remedy: >-
    Ask `multiprocessing.get_context` for the method that you need, and start processes only
    under `if __name__ == "__main__"`.

unpicklable-local:
  patterns:
    - line: "Can't pickle local object ['<]"
      source:
        - python/cpython:Lib/pickle.py
        - https://github.com/apache/fory/issues/909
    # Some releases of Python 3.12 and 3.13 say "get", and the pickler in pure Python says "attribute".
    - line: "Can't get local object ['<]"
      source: _pickle.cpython-312-x86_64-linux-gnu.so in python 3.12.15
    - line: "Can't get local attribute '"
      source: pickle.py in python 3.12.15
    - line: "Can't pickle <.{1,300}>: it's not found as \\S{1,300}\\.<locals>\\."
      source: pickle.py in python 3.12.15
  cause: >-
    A function or class that was defined inside a function cannot be pickled. The start methods
    `spawn` and `forkserver` pickle what `fork` does not.
  remedy: >-
    Define it at the top level of a module, and bind its arguments with `functools.partial`. On
    Linux, Python 3.14 no longer forks by default.

already-initialized:
  patterns:
    - line: ' devices cannot be modified after being initialized'
      source: tensorflow/tensorflow:tensorflow/python/eager/context.py
    - line: ' op parallelism cannot be modified after initialization'
      source: tensorflow/tensorflow:tensorflow/python/eager/context.py
    - line: 'cannot set number of interop threads after parallel work has started'
      source: libtorch_cpu.so in libtorch 2.13.0
    - line: 'RuntimeError: context has already been set'
      source: python/cpython:Lib/multiprocessing/context.py
  cause: >-
    A setting that holds for the whole process was changed too late. An import or an earlier
    test may have fixed it already.
  remedy: Make the setting once, early in conftest.py, or run the test in a process of its own.

autotuner-mismatch:
  patterns:
    - line: 'Results do not match the reference'
      source: https://github.com/jax-ml/jax/issues/20075
    - line: 'Results mismatch between different (?:convolution|GEMM) algorithms'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'buffer_comparator\.cc:\d{1,5}\] Difference at \d'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    # For a convolution, this line alone more often means too little memory or an unsupported GPU.
    - line: 'All algorithms tried for %?dot'
      source: https://github.com/jax-ml/jax/issues/20075
    - line: 'All algorithms tried for '
      with: 'Results (?:do not match the reference|mismatch between different)|WRONG[ _]RESULT'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
  cause: >-
    While compiling, XLA tried several GPU kernels for one operation and their results
    disagreed. It may be TF32 rounding or a faulty kernel.
  remedy: >-
    Try `precision: highest`, a newer release, or XLA_FLAGS=--xla_gpu_autotune_level=0
    in `env`. It comes and goes, so repeat in fresh processes.

slice-race:
  patterns:
    - line: 'Expected begin, end, and strides to be 1D equal size tensors'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
  cause: >-
    If it comes and goes, it may be a TensorFlow race between threads that slice eagerly
    on a non-default device. If it always fails, check the indices.
  remedy: >-
    Slice in one thread, on CPU:0 or in NumPy. The race can also give wrong values with
    no error.

cpu-fallback:
  patterns:
    - line: 'CUDA-enabled jaxlib is not installed'
      source: jax-ml/jax:jax/_src/xla_bridge.py
    - line: 'TPU-enabled jaxlib or libtpu is not installed'
      source: jax-ml/jax:jax/_src/xla_bridge.py
    - line: 'No GPU/TPU found, falling back to CPU'
      source: jax-ml/jax@7788f0cf6b:jax/_src/lib/xla_bridge.py
    - line: 'CUDA backend failed to initialize'
      source: jax-ml/jax:jax/_src/xla_bridge.py
    # Not "Could not find cuda drivers": TensorFlow prints that at every import on a machine with no GPU.
    - line: 'Skipping registering GPU devices'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: 'Torch not compiled with CUDA enabled'
      source: pytorch/pytorch:torch/cuda/__init__.py
    - line: 'Failed to create CUDAExecutionProvider'
      source: https://github.com/microsoft/onnxruntime/issues/13264
  cause: >-
    The framework cannot use a GPU and has only the CPU. This also appears in runs that
    are fine.
  remedy: >-
    If the test needs a GPU, set the `cuda` axis and check that one is attached. TensorFlow
    2.16.1 and 2.21.0 can miss their own CUDA libraries: pin another.

missing-device:
  patterns:
    - line: 'No CUDA GPUs are available'
      source: pytorch/pytorch:c10/cuda/CUDAFunctions.cpp
    - line: 'CUDA driver initialization failed, you might not have a CUDA gpu'
      source: pytorch/pytorch:c10/cuda/CUDAFunctions.cpp
    # Without "CUDA error: ", TensorFlow prints the first of these on any machine with a driver and no GPU.
    - line: 'CUDA error: (?:no CUDA-capable device is detected|invalid device ordinal)'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA-capable device(?:s are|\(s\) is/are) busy or unavailable'
      source:
        - libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
        - https://github.com/tensorflow/tensorflow/issues/48558
    - line: 'CUDA_ERROR_SYSTEM_NOT_READY'
      source: https://github.com/google-deepmind/alphafold/issues/749
    - line: 'Attempting to deserialize object on (?:a )?[A-Z]{3,4} device'
      source: pytorch/pytorch:torch/serialization.py
    # JAX logs the same words, without "RuntimeError: ", for each back end that it only tries.
    - line: "RuntimeError: Unable to initialize backend '"
      source: jax-ml/jax:jax/_src/xla_bridge.py
    - line: 'Unknown backend(?:: ''\w{1,20}'' requested, but no platforms| \w{1,20}\. Available backends are)'
      source: jax-ml/jax:jax/_src/xla_bridge.py
    - line: 'requires \d{1,6} logical devices, but only \d{1,6} XLA'
      source: jax-ml/jax@jax-v0.4.30:jax/_src/interpreters/pxla.py
    - line: 'Number of devices \d{1,6} must (?:equal|be >=) the product'
      source:
        - jax-ml/jax:jax/_src/mesh_utils.py
        - jax-ml/jax:jax/_src/sharding_impls.py
  cause: >-
    The code asked for a device that this process does not have or cannot use, or for more
    devices than it sees.
  remedy: >-
    Check `cuda`, `gpu_count` and CUDA_VISIBLE_DEVICES, or skip the test where the device is
    missing.

different-gpus:
  patterns:
    - line: 'executable is built for device \S{1,30} of type'
      source:
        - libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
        - https://github.com/jax-ml/jax/issues/1325
  cause: XLA compiled a program for one model of GPU, and was asked to run it on another.
  remedy: Use CUDA_VISIBLE_DEVICES to show the process only GPUs of one model.

unsupported-on-device:
  patterns:
    - line: '" not implemented for ''(?:Half|BFloat16|ComplexHalf)'''
      source: libtorch_cpu.so in libtorch 2.13.0
    - line: 'is not currently implemented for the MPS device'
      source: pytorch/pytorch:torch/testing/_internal/common_modules.py
    - line: 'Current CUDA Device does not support bfloat16'
      source: pytorch/pytorch:torch/amp/autocast_mode.py
    - line: 'only supports (?:the NHWC tensor format on the CPU|NHWC)'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'OutOfResources: out of resource: .{1,30}, Required: \d'
      source: triton-lang/triton:python/triton/runtime/errors.py
    - line: 'too many resources requested for launch'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'Feature ''.{1,60}'' requires \.target sm_\d'
      source: ptxas in nvidia-cuda-nvcc-cu12 12.9.86
  cause: This device, in this release, cannot run the operation with that data type, layout or size.
  remedy: >-
    Try float32, channels last or a smaller kernel, or skip the test on this device. Another
    release may support it.

not-deterministic:
  patterns:
    # With warn_only=True, it is only a warning.
    - line: 'does not have a deterministic implementation, but (?:you set ''torch\.use_deterministic_algorithms\(True\)|run-to-run)'
      source:
        - libtorch_cpu.so in libtorch 2.13.0
        - libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'A deterministic GPU implementation of .{1,100} is not (?:currently )?available'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'Determinism is not yet supported (?:in|for) '
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
  cause: >-
    Deterministic algorithms are required in this process, and an operation has none on this
    device.
  remedy: >-
    Turn the requirement off for this test, or run it on a CPU. If the test did not ask for it,
    look at the tests before it.

gpu-kernel-fault:
  patterns:
    - line: 'an illegal memory access was encountered'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'device-side assert triggered'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA error: misaligned address'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
  cause: >-
    A GPU kernel failed, for example on an index out of range. The error can surface in a later
    call than the one that started the kernel.
  remedy: >-
    Run the test with `--with CUDA_LAUNCH_BLOCKING=1`, or on a CPU, to find the operation.

driver-too-old:
  patterns:
    - line: 'CUDA driver version is insufficient for CUDA runtime version'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'cudaErrorInsufficientDriver'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'The NVIDIA driver on your system is too old'
      source: pytorch/pytorch:c10/cuda/CUDAFunctions.cpp
    - line: 'PTX was compiled with an unsupported toolchain'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA_ERROR_(?:UNSUPPORTED_PTX_VERSION|SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED_ON_DEVICE)'
      source: cuda.h in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'forward compatibility was attempted on non supported HW'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'system has unsupported display driver / cuda driver combination'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'API call is not supported in the installed CUDA driver'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'does not match DSO version'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: '[Dd]river/library version mismatch'
      source:
        - https://github.com/NVIDIA/nvidia-docker/issues/1168
        - https://github.com/NVIDIA/nvidia-container-toolkit/issues/394
    - line: 'unsatisfied condition: cuda ?>= ?\d'
      source:
        - https://github.com/NVIDIA/nvidia-docker/issues/1442
        - https://github.com/NVIDIA/nvidia-docker/issues/536
    - line: 'Found no NVIDIA driver on your system'
      source: pytorch/pytorch:c10/cuda/CUDAFunctions.cpp
    - line: 'Error: libcuda\.so(?:\.1)?: cannot open shared object file'
      source: bminor/glibc:elf/dl-load.c
  cause: >-
    The NVIDIA driver is too old for this CUDA or does not match its own libraries. It
    can also mean that no GPU was attached.
  remedy: Check that nvidia-smi sees a GPU. Then choose an older `cuda` or update the driver.

cuda-library-mismatch:
  patterns:
    - line: 'Loaded runtime CuDNN library: [\d.]{1,20} .{0,40}but source was compiled with'
      source:
        - libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
        - https://github.com/googlecolab/colabtools/issues/2329
    - line: 'cuDNN version incompatibility'
      source: pytorch/pytorch:torch/backends/cudnn/__init__.py
    - line: 'CUDNN_STATUS_(?:VERSION_MISMATCH|SUBLIBRARY_(?:VERSION_MISMATCH|LOADING_FAILED))'
      source:
        - NVIDIA/cudnn-frontend:include/cudnn_frontend_shim.h
        - https://github.com/pytorch/pytorch/issues/185512
        - https://github.com/NVIDIA/cosmos/issues/75
    - line: 'Found (?:CUDA|cu[A-Z]{3,7}) version \d{1,10}, but JAX was built against'
      source: jax-ml/jax@f2cda736a9:jax/_src/xla_bridge.py
    - line: 'Outdated (?:CUDA|cu[A-Z]{3,7}) installation found'
      source: jax-ml/jax:jax_plugins/cuda/__init__.py
    - line: 'Unable to load cu[A-Z]{3,7}\. Is it installed'
      source: jax-ml/jax:jax_plugins/cuda/__init__.py
    - line: 'Unsupported \.version [\d.]{1,8}; current version is'
      source: ptxas in nvidia-cuda-nvcc-cu12 12.9.86
    - line: 'undefined symbol: _{0,2}(?:nvJitLink|cublas|cudnn|cusparse|cusolver|cupti|nccl|nvrtc|cuda[A-Z])'
      source:
        - bminor/glibc:elf/dl-lookup.c
        - https://github.com/pytorch/pytorch/issues/2056
    - line: 'version lib(?:cu|nv)\w{1,30}\.so[.\d]{0,10} not defined in file'
      source: https://github.com/NVIDIA/nvidia-docker/issues/1726
    - line: 'Could not load library libcudnn'
      source: https://github.com/SYSTRAN/faster-whisper/issues/516
    - line: 'Unable to load any of \{libcudnn'
      source: https://github.com/disler/always-on-ai-assistant/issues/3
    - line: 'Error: lib(?:cu(?:dart|dnn|blas|fft|rand|solver|sparse|pti)|nccl|nvrtc|nvJitLink)\w{0,30}\.so[.\d]{0,12}: cannot open shared'
      source: bminor/glibc:elf/dl-load.c
    - line: ' were compiled with different CUDA (?:major )?versions'
      source: pytorch/vision@v0.19.0:torchvision/extension.py
    - line: 'The detected CUDA version \([\d.]{1,10}\) mismatches the version'
      source: pytorch/pytorch:torch/utils/cpp_extension.py
    # TensorFlow warns of these on machines with no GPU too, and of libnvinfer nearly everywhere.
    - line: 'Could not load dynamic library .libcu(?:dart|dnn|blas|fft|rand|solver|sparse)'
      with: 'Skipping registering GPU devices'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
  cause: >-
    A CUDA library, such as cuDNN or cuBLAS, is missing or is not the version that the
    framework was built for.
  remedy: >-
    Let the `cuda` axis choose the libraries. Look for nvidia-* pins in `pip` and for
    another copy on LD_LIBRARY_PATH.

cudnn-failed:
  patterns:
    # This is also printed with nearly all of the memory free, so it does not belong to gpu-memory.
    - line: '[Cc]ould not create cudnn handle: CUDNN_STATUS_(?:INTERNAL_ERROR|NOT_INITIALIZED)'
      source:
        - https://github.com/jax-ml/jax/issues/23145
        - https://github.com/jax-ml/jax/issues/15361
    - line: 'DNN library (?:initialization failed|is not found)'
      source:
        - https://github.com/jax-ml/jax/issues/15361
        - libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'Failed to get convolution algorithm\.'
      source: https://github.com/tensorflow/tensorflow/issues/24828
    - line: 'No algorithm worked!'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: ' was unable to find an engine to execute this computation'
      source: https://github.com/facebookresearch/vggt/issues/183
  cause: >-
    cuDNN could not start or found no usable algorithm. Too little free GPU memory can do that,
    and so can a cuDNN or driver that does not fit.
  remedy: >-
    Read the lines before it for the free memory and the versions. If memory is free, let the
    `cuda` axis choose the libraries.

no-cuda-toolkit:
  patterns:
    # Inductor's "CUDA libdevice not found at" is only a notice that it uses Triton's copy.
    - line: 'libdevice not found at (?<!CUDA libdevice not found at )'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'CUDA_HOME environment variable is not set'
      source: pytorch/pytorch:torch/utils/cpp_extension.py
  cause: >-
    Compiling for the GPU needs a part of the CUDA toolkit, such as libdevice or nvcc, and it
    was not found.
  remedy: >-
    Install the toolkit's compiler. Point XLA at it with XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR,
    and torch with CUDA_HOME.

no-kernel-image:
  patterns:
    - line: 'no kernel image is available for execution'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'CUDA_ERROR_NO_BINARY_FOR_GPU'
      source: cuda.h in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'cudaErrorNoKernelImageForDevice'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'hipErrorNoBinaryForGpu'
      source: https://github.com/ROCm/tensorflow-upstream/issues/1800
    - line: 'CUDA error: invalid device function'
      source: libcudart.so.12 in nvidia-cuda-runtime-cu12 12.9.79
    - line: 'FATAL: this function is for sm\d{2,3}, but was built for sm'
      source: https://github.com/TheLastBen/fast-stable-diffusion/issues/1352
    - line: 'CUDNN_STATUS_ARCH_MISMATCH'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
    - line: 'with CUDA capability sm_\w{2,5} is not compatible with the current PyTorch'
      source: pytorch/pytorch:torch/cuda/__init__.py
    - line: 'Found GPU\d .{0,80}which is of (?:cuda|compute) capability'
      source:
        - pytorch/pytorch:torch/cuda/__init__.py
        - pytorch/pytorch@v2.4.0:torch/cuda/__init__.py
    - line: 'PyTorch no longer supports this GPU because it is too old'
      source: pytorch/pytorch@v2.4.0:torch/cuda/__init__.py
    - line: 'which is too old to be supported by the triton GPU compiler'
      source: pytorch/pytorch:torch/_inductor/exc.py
    - line: 'Value .sm_\w{2,5}. is not defined for option .gpu-name'
      source: ptxas in nvidia-cuda-nvcc-cu12 12.9.86
    - line: 'Unsupported gpu architecture .compute_\d'
      source: ptxas in nvidia-cuda-nvcc-cu12 12.9.86
    - line: 'ptxas (?:too old\. Falling back|does not support CC \d)'
      source: libtensorflow_framework.so.2 in tensorflow 2.12.0rc0
  cause: This build probably has no code for the GPU's compute capability.
  remedy: >-
    A new GPU needs a newer `cuda` and framework, and an old GPU older ones. The `gpu`
    axis picks another model.

nccl-failed:
  patterns:
    - line: 'unhandled (?:system|cuda) error \(run with NCCL_DEBUG=INFO'
      source: NVIDIA/nccl:src/init.cc
  cause: >-
    NCCL, which moves data between GPUs, failed in a call to the system or to CUDA. This line
    does not say why.
  remedy: >-
    Set NCCL_DEBUG=INFO in `env` and read the first warning. Too little shared memory is one
    possible reason.

illegal-instruction:
  patterns:
    # Case matters: CUDA's "an illegal instruction was encountered" is a fault in a GPU kernel.
    - line: 'Illegal instruction'
      source: bminor/glibc:sysdeps/generic/siglist.h
    - line: 'illegal hardware instruction'
      source: https://github.com/pytorch/pytorch/issues/90535
    - line: 'died with <Signals\.SIGILL: 4>'
      source: python/cpython:Lib/subprocess.py
    - line: 'terminated with signal SIGILL'
      source: pytorch/pytorch:torch/multiprocessing/spawn.py
    - line: 'exit code 132\b'
      source: https://github.com/milvus-io/milvus/issues/3886
    - line: 'Windows fatal exception: code 0xc000001d'
      source: https://github.com/intel/torch-xpu-ops/issues/1191
    - line: 'This version of jaxlib was built using \w{1,12} instructions'
      source: jax-ml/jax:jaxlib/cpu_feature_guard.c
    # TensorFlow's harmless notice says "is optimized" or "was not compiled to use".
    - line: 'The TensorFlow library was compiled to use \w{1,12} instructions'
      source: libtensorflow_cc.so.2 in tensorflow 2.12.0rc0
    - line: 'NumPy was built with baseline optimizations'
      source: numpy/numpy:numpy/_core/src/common/npy_cpu_features.c
    - line: 'The processor must support the Intel\(R\)'
      source: libmkl_core.so.2 in mkl 2023.2.0
  cause: >-
    A binary probably used an instruction, such as AVX, that this CPU or emulator does
    not have.
  remedy: >-
    Try a lower `isa`, another `blas` or another CPU. A wheel that requires the
    instruction needs a different build.

heap-corruption:
  patterns:
    - line: 'double free or corruption \('
      source: bminor/glibc:malloc/malloc.c
    - line: 'corrupted (?:size vs\. prev_size|double-linked list)'
      source: bminor/glibc:malloc/malloc.c
    - line: 'free\(\): (?:invalid (?:pointer|size|next size)|double free detected|corrupted)'
      source: bminor/glibc:malloc/malloc.c
    - line: 'malloc\(\): (?:corrupted|memory corruption|invalid|unaligned|mismatching|(?:smallbin|largebin|unsorted) double)'
      source: bminor/glibc:malloc/malloc.c
    - line: 'munmap_chunk\(\): invalid pointer'
      source: bminor/glibc:malloc/malloc.c
  cause: >-
    The C library found its heap damaged. Native code misused memory, possibly long before and
    in another test.
  remedy: >-
    Run the test alone to see whether an earlier one is to blame. Then compare releases of the
    compiled packages, and another `blas`.

numpy-abi:
  patterns:
    - line: 'A module that was compiled using NumPy \d\.x cannot be run in'
      source: numpy/numpy:numpy/core/_multiarray_umath.py
    - line: 'module compiled against (?:ABI version|API version|NumPy \d)'
      source:
        - numpy/numpy:numpy/_core/code_generators/generate_numpy_api.py
        - numpy/numpy@v1.23.5:numpy/core/code_generators/generate_numpy_api.py
    - line: 'module was compiled against NumPy C-API version'
      source: numpy/numpy:numpy/_core/code_generators/generate_numpy_api.py
    # As a RuntimeWarning, "size changed" is harmless.
    - line: 'ValueError: numpy\.\w{1,20} (?:size changed, may indicate binary incompatibility|has the wrong size)'
      source:
        - cython/cython:Cython/Utility/ImportExport.c
        - cython/cython@7409172f4b:Cython/Utility/ImportExport.c
    - line: 'numpy\._?core\.(?:_?multiarray(?:_umath)?|umath) failed to import'
      source:
        - numpy/numpy:numpy/_core/code_generators/generate_numpy_api.py
        - numpy/numpy:numpy/_core/code_generators/generate_ufunc_api.py
    - line: '_ARRAY_API not found'
      source: numpy/numpy@v1.23.5:numpy/core/code_generators/generate_numpy_api.py
  cause: A compiled package was built against a NumPy that is incompatible with this one.
  remedy: >-
    Upgrade the package named in the traceback, or pin NumPy in `pip` to what it was
    built for, often numpy<2.

broken-numpy:
  patterns:
    - line: 'Importing the (?:numpy C-extensions|multiarray numpy extension module) failed'
      source:
        - numpy/numpy:numpy/_core/__init__.py
        - https://github.com/localstack/localstack/issues/646
  cause: >-
    NumPy could not load its compiled part. It may be built for another Python or system, or
    lack a library.
  remedy: >-
    Read the original error at the end of NumPy's message. Install NumPy with the interpreter
    that runs the tests.

jaxlib-mismatch:
  patterns:
    - line: 'jaxlib version \S{1,40} is newer than and incompatible with jax version'
      source: jax-ml/jax:jax/_src/lib/__init__.py
    - line: 'jaxlib is version \S{1,40} but this version of jax requires version'
      source: jax-ml/jax:jax/_src/lib/__init__.py
    - line: 'This version of jax requires jaxlib version >= ?\d'
      source: jax-ml/jax:jax/_src/lib/__init__.py
    - line: 'not compatible with the installed jaxlib version'
      source: jax-ml/jax:jaxlib/plugin_support.py
    - line: 'Mismatched PJRT plugin PJRT API version'
      source: libjax_common.so in jaxlib 0.12.2
    - line: 'Unexpected PJRT_\w{1,60} size: expected (?:at least )?\d'
      source: libjax_common.so in jaxlib 0.12.2
    - line: 'AttributeError: module .jaxlib\.[\w.]{1,60}. has no attribute'
      source: https://github.com/jax-ml/jax/issues/28229
  cause: The versions of jax, jaxlib and their plugins probably do not belong together.
  remedy: >-
    Move them together in `pip`. Their version numbers can differ, so pin jax and let it
    choose jaxlib.

torch-extension-mismatch:
  patterns:
    - line: 'undefined symbol: _ZNK?(?:2at|3c10|5torch|6caffe2)\d'
      source:
        - bminor/glibc:elf/dl-lookup.c
        - https://github.com/coreylammie/MemTorch/issues/127
    - line: 'operator torchvision::\w{1,40} does not exist'
      source: https://github.com/pytorch/pytorch/issues/122494
    - line: 'No such operator torchvision::'
      source: https://github.com/ZQPei/deep_sort_pytorch/issues/189
    - line: 'Couldn''t load custom C\+\+ ops'
      source: pytorch/vision@v0.19.0:torchvision/extension.py
  cause: >-
    A compiled extension, such as torchvision, was probably built for another release or build
    of torch.
  remedy: >-
    Install the extension's release that goes with this torch, from the same index, or rebuild
    it against this torch.

protobuf-mismatch:
  patterns:
    - line: 'Descriptors cannot (?:not )?be created directly'
      source:
        - protocolbuffers/protobuf:python/message.c
        - https://github.com/maudzung/SFA3D/issues/82
    - line: 'Detected (?:incompatible|mismatched) Protobuf Gencode/Runtime'
      source: protocolbuffers/protobuf:python/google/protobuf/runtime_version.py
    - line: 'of the Protocol Buffer runtime library, (?:but the installed|which is not compatible)'
      source: protocolbuffers/protobuf@85225b83c3:src/google/protobuf/stubs/common.cc
    - line: 'cannot import name .\w{1,40}. from .google\.protobuf'
      source: https://github.com/zai-org/VisualGLM-6B/issues/342
    - line: 'module .google\.protobuf[\w.]{0,60}. has no attribute'
      source: python3.12 in python 3.12.15
    # Python writes the next two messages. The names are in release 25 of protobuf, and gone by release 30.
    - line: "'(?:MessageFactory|SymbolDatabase)' object has no attribute 'GetPrototype'"
      source:
        - protocolbuffers/protobuf@v25.0:python/google/protobuf/message_factory.py
        - protocolbuffers/protobuf@v25.0:python/google/protobuf/symbol_database.py
    - line: 'unexpected keyword argument .(?:serialized_options|including_default_value_fields)'
      source:
        - https://github.com/protocolbuffers/protobuf/issues/4716
        - protocolbuffers/protobuf@v25.0:python/google/protobuf/json_format.py
    - line: 'undefined symbol: _ZNK?6google8protobuf'
      source: bminor/glibc:elf/dl-lookup.c
  cause: Generated protobuf code does not match the installed protobuf runtime.
  remedy: >-
    Pin protobuf in `pip` to what the package expects (protobuf<3.21 for old code), or
    upgrade the package.

keras-version:
  patterns:
    - line: '` is not available with Keras 3'
      source: tensorflow/tensorflow:tensorflow/python/util/lazy_loader.py
    - line: '`keras\.optimizers\.legacy` is not supported in Keras 3'
      source: keras-team/keras:keras/src/optimizers/__init__.py
    - line: 'Keras 3 only supports V3 `\.keras` files'
      source: keras-team/keras:keras/src/saving/saving_api.py
  cause: The code or the saved model is written for Keras 2, and Keras 3 is installed.
  remedy: Port it to Keras 3, or add tf-keras to `pip` and set TF_USE_LEGACY_KERAS=1 in `env`.

changed-api:
  patterns:
    - line: 'AttributeError: module ''(?:jax|numpy|scipy|torch|tensorflow|keras)(?:\.[\w.]{1,80})?'' has no attribute'
      source:
        - python3.12 in python 3.12.15
        - https://github.com/martinpacesa/BindCraft/issues/376
    - line: 'ImportError: cannot import name ''\w{1,80}'' from ''(?:jax|numpy|scipy|torch|tensorflow|keras)[.'']'
      source: python3.12 in python 3.12.15
    - line: 'Error: No module named ''(?:jax|numpy|scipy|torch|tensorflow|keras)\.[a-z]'
      source: python/cpython:Lib/importlib/_bootstrap.py
    - line: '` was removed in the NumPy 2\.0 release'
      source: numpy/numpy:numpy/__init__.py
    # A warning of a coming removal says "will be removed".
    - line: 'removed in JAX v\d(?<!be removed in JAX v\d)'
      source:
        - jax-ml/jax:jax/experimental/pallas/tpu.py
        - https://github.com/sokrypton/ColabFold/issues/692
    - line: 'Unable to avoid copy while creating an array as requested'
      source: numpy/numpy:numpy/_core/src/multiarray/ctors.c
    - line: 'Weights only load failed'
      source: pytorch/pytorch:torch/serialization.py
  cause: >-
    The installed release of a library lacks a name or a behaviour that the code expects. The
    code may be for an older or a newer one, or have a typo.
  remedy: >-
    Upgrade the package that makes the call. If your own code makes it, `benchgrid fix` finds the
    release that changed it, and corrects your bound.

referenced-array:
  patterns:
    - line: 'cannot resize an array that references or is referenced'
      source: numpy/numpy:numpy/_core/src/multiarray/shape.c
  cause: >-
    `ndarray.resize` found another reference to the array. A view holds one, but so can a
    debugger, a profiler or a tracer such as coverage.
  remedy: >-
    Make a new array with `np.resize` or `np.pad`. Pass `refcheck=False` only if no other array
    shares its memory.

unsupported-version:
  patterns:
    - line: 'Numba needs (?:NumPy|Python) \d'
      source: numba/numba:numba/__init__.py
    - line: "ImportError: Pandas requires version '"
      source: pandas-dev/pandas@0104da759e:pandas/compat/_optional.py
    - line: 'RuntimeError: (?:Dynamo|torch\.compile) is not supported on Python'
      source:
        - pytorch/pytorch:torch/__init__.py
        - pytorch/pytorch@v2.4.0:torch/__init__.py
    - line: 'Python version mismatch: module was compiled for Python'
      source: onnxruntime_pybind11_state.cpython-311-x86_64-linux-gnu.so in onnxruntime 1.32.0
    - line: 'ValueError: unsupported pickle protocol: \d'
      source: python/cpython:Lib/pickle.py
  cause: A package refuses the installed version of Python or of another package.
  remedy: Set the `python` axis, or pin the package in `pip`, to a version that the message allows.

unknown-xla-flag:
  patterns:
    - line: 'Unknown flags? in XLA_FLAGS'
      source: openxla/xla:xla/parse_flags_from_env.cc
  cause: XLA_FLAGS holds a flag that this release of XLA does not know.
  remedy: Remove the flag, or set it only in the cells whose release has it.

duplicate-openmp:
  patterns:
    - line: 'OMP: Error #15:'
      source: https://github.com/kuprel/min-dalle/issues/12
    - line: 'multiple copies of the OpenMP runtime have been linked'
      source: libomp.so in llvm-openmp 23.1.3
    - line: 'Found Intel OpenMP \(.libiomp.\) and LLVM OpenMP'
      source: joblib/threadpoolctl:threadpoolctl.py
    - line: 'MKL_THREADING_LAYER=INTEL is incompatible with libgomp'
      source: IntelPython/mkl-service@ca0d9c593a:mkl/_mklinitmodule.c
  cause: Two OpenMP runtimes are loaded in one process, which can crash or hang it.
  remedy: >-
    Take the packages from one source, or try `blas: openblas`. KMP_DUPLICATE_LIB_OK only
    hides the error.

thread-limit:
  patterns:
    - line: 'OpenBLAS blas_thread_init: pthread_create failed'
      source: OpenMathLib/OpenBLAS:driver/others/blas_server.c
    - line: 'Because you tried to allocate too many memory regions'
      source: OpenMathLib/OpenBLAS:driver/others/memory.c
    - line: 'Thread creation failed: '
      source: libgomp.so.1 in libgomp1 12.2.0
    - line: ' creation via pthread_create\(\) failed'
      source: libjax_common.so in jaxlib 0.12.2
    - line: "RuntimeError: can't start new thread"
      source: python3.12 in python 3.12.15
  cause: >-
    A thread could not be started, or there are more than a library can serve. A limit on
    processes or memory, or a sandbox, can be the reason.
  remedy: >-
    Lower `threads` or the number of workers. Check `ulimit -u` and the container's limit on
    processes.

open-files:
  patterns:
    - line: 'Too many open files'
      source: bminor/glibc:sysdeps/gnu/errlist.h
    - line: 'received 0 items of ancdata'
      source: python/cpython:Lib/multiprocessing/reduction.py
  cause: >-
    The process has as many files open as it may. Tensors that a DataLoader's workers share
    count too.
  remedy: >-
    Look for files that are never closed, or raise `ulimit -n`. With torch, try the
    `file_system` sharing strategy.

shared-memory:
  patterns:
    - line: 'DataLoader worker \(pid \d{1,10}\) is killed by signal: Bus error'
      source: pytorch/pytorch:torch/csrc/DataLoader.cpp
    - line: 'insufficient shared memory \(shm\)'
      source: pytorch/pytorch:torch/csrc/DataLoader.cpp
    - line: 'workers are out of shared memory'
      source: pytorch/pytorch:torch/csrc/DataLoader.cpp
    - line: 'unable to (?:write to|resize) file </torch_'
      source: libtorch_cpu.so in libtorch 2.13.0
    - line: 'unable to allocate shared memory ?\(shm\)'
      source: libtorch_cpu.so in libtorch 2.13.0
    - line: 'Error while creating shared memory segment'
      source: NVIDIA/nccl:src/os/linux.cc
    - line: 'failed to extend /dev/shm/'
      source: NVIDIA/nccl:src/os/linux.cc
    - line: 'NCCL WARN Call to posix_fallocate failed'
      source: NVIDIA/nccl@v2.9.9-1:src/include/shm.h
    - line: 'No space left on device: .?/dev/shm'
      source: bminor/glibc:sysdeps/gnu/errlist.h
  cause: Shared memory (/dev/shm) probably ran out. Docker's default is only 64 MB.
  remedy: >-
    benchgrid's containers get a large one, so raise `memory` or use fewer workers.
    Elsewhere, pass --shm-size to Docker.

no-space:
  patterns:
    - line: '\[Errno 28\] No space left on device(?!: .?/dev/shm)'
      source: bminor/glibc:sysdeps/gnu/errlist.h
    - line: 'Disk quota exceeded'
      source: bminor/glibc:sysdeps/gnu/errlist.h
  cause: >-
    A file system is full, or a quota is used up. If no path is given, it may also be shared
    memory.
  remedy: Check the free space where the test writes, in the temporary folder and in /dev/shm.

port-in-use:
  patterns:
    - line: '[Aa]ddress already in use'
      source:
        - bminor/glibc:sysdeps/gnu/errlist.h
        - libtorch_cpu.so in libtorch 2.13.0
  cause: >-
    The port is taken, perhaps by a test that runs at the same time or by a process that an
    earlier one left behind.
  remedy: >-
    Let the system choose a free port, or give each worker its own. For torch.distributed, that
    is MASTER_PORT.

unreliable-timings:
  patterns:
    - line: 'Unreliable test timings! On an initial run'
      source: core.py in hypothesis 6.179.0
    - line: 'Test took [\d.]{1,20}ms, which exceeds the deadline of \d'
      source: errors.py in hypothesis 6.179.0
    - line: 'Input generation is slow: Hypothesis only generated \d'
      source: engine.py in hypothesis 6.179.0
    - line: 'Data generation is extremely slow: Only produced \d'
      source: engine.py in hypothesis 6.100.0
  cause: >-
    Hypothesis fails a test whose examples take too long. A busy or emulated machine does that,
    and so does a first call that compiles or imports.
  remedy: >-
    Set `deadline=None` and `suppress_health_check=[HealthCheck.too_slow]` in Hypothesis's
    settings, or warm the code up before the test.

no-network:
  patterns:
    - line: '\[Errno -[23]\] (?:Temporary failure in name resolution|Name or service not known)'
      source: bminor/glibc:sysdeps/posix/gai_strerror-strs.h
    - line: '\[Errno 101\] Network is unreachable'
      source: bminor/glibc:sysdeps/gnu/errlist.h
    - line: 'Unable to find address for: '
      source:
        - libtorch_cpu.so in libtorch 2.13.0
        - https://github.com/stites/pytorch-world/issues/7
  cause: >-
    A host could not be looked up or reached. benchgrid's containers have no network unless the
    matrix allows it.
  remedy: >-
    Set `network: true`, or bring the files in with `data`. If Gloo cannot look up this machine's
    own name, set GLOO_SOCKET_IFNAME=lo.

locale:
  patterns:
    - line: "Error: '(?:ascii|charmap)' codec can't (?:de|en)code"
      source: python3.12 in python 3.12.15
    - line: 'Error: unsupported locale setting'
      source: python3.12 in python 3.12.15
    - line: 'No time zone found with key'
      source: python/cpython:Lib/zoneinfo/_common.py
  cause: >-
    The code may depend on a locale, a default encoding or time zone data that this system does
    not have.
  remedy: >-
    Name the encoding when you open a file, or set PYTHONUTF8=1 in `env`. Add missing locales or
    tzdata with `apt`.

system-library:
  patterns:
    # The loader carries on without a weak version.
    - line: 'version (?<!weak version ).(?:GLIBCXX|GLIBC|CXXABI|GCC|GOMP|OMP|GFORTRAN|OPENSSL|ZLIB)_[\w.]{1,24}. not found'
      source: bminor/glibc:elf/dl-version.c
    - line: 'version (?:GLIBCXX|GLIBC|CXXABI)_[\w.]{1,24} not defined in file'
      source: bminor/glibc@0d547fcba7:elf/dl-lookup.c
    # "Error: " leaves out TensorFlow's "dlerror: " warnings. CUDA's libraries belong to other kinds.
    - line: 'Error: (?!lib(?:cu(?:da|dnn|blas|fft|rand|solver|sparse|pti)|nccl|nvrtc|nvJitLink))lib[\w.+-]{1,80}: cannot open shared object file'
      source: bminor/glibc:elf/dl-load.c
    - line: 'error while loading shared libraries: [\w.+-]{1,80}: cannot open shared object file'
      source: bminor/glibc:elf/dl-catch.c
    - line: 'Error loading shared library lib'
      source: https://github.com/amancevice/docker-pandas/issues/11
    - line: 'Library not loaded: [@/]'
      source: https://github.com/pytorch/pytorch/issues/6455
    - line: 'ImportError: DLL load failed'
      source: https://github.com/tensorflow/tensorflow/issues/7623
    - line: 'MKL FATAL ERROR: [Cc]annot load '
      source:
        - libmkl_core.so.2 in mkl 2023.2.0
        - libmkl_rt.so.3 in mkl 2026.1.0
  cause: A shared library is missing, or older than the one that a package was built for.
  remedy: >-
    Add it with `apt` or `conda`, or use a newer `base`. For GLIBCXX, see which libstdc++
    is loaded first.

unloadable-library:
  patterns:
    - line: 'cannot enable executable stack as shared object requires'
      source: bminor/glibc:elf/dl-load.c
    - line: 'failed to map segment from shared object'
      source: bminor/glibc:elf/dl-load.h
    # The loader skips such a library if it is only named in LD_PRELOAD, and then puts the words in brackets.
    - line: ': (?:invalid ELF header|wrong ELF class: ELFCLASS\d\d)(?!\))'
      source: bminor/glibc:elf/dl-load.c
    - line: 'mach-o, but wrong architecture'
      source: https://github.com/apple/tensorflow_macos/issues/146
  cause: >-
    A shared library is there, but the loader refuses it. It may be damaged, built for another
    system, or barred by a mount option or a limit.
  remedy: >-
    Install the package again, or try another release or `base`. If a segment cannot be mapped,
    check for a noexec mount and for free memory.

no-compiler:
  patterns:
    - line: 'No working C\+\+ compiler found in torch\._inductor'
      source: pytorch/pytorch:torch/_inductor/exc.py
    - line: 'Failed to find C compiler\. Please specify via CC'
      source: triton-lang/triton:python/triton/runtime/build.py
  cause: torch.compile and Triton need a compiler at run time, and this environment has none.
  remedy: >-
    With `framework: torch`, run `benchgrid lock --upgrade`: an older lock may lack
    the compiler. In any other image, add `conda: [gxx]`.

missing-build-tool:
  patterns:
    - line: 'fatal error: Python\.h: No such file or directory'
      source: https://github.com/pytorch/pytorch/issues/97146
    - line: 'Ninja is required to load C\+\+ extensions'
      source: pytorch/pytorch:torch/utils/cpp_extension.py
    - line: 'Cannot find a working triton installation'
      source: pytorch/pytorch:torch/_inductor/exc.py
  cause: Code is compiled here, and Python's headers, Ninja or a working Triton is missing.
  remedy: Add what the message names to `pip`, `conda` or `apt`.

static-tls:
  patterns:
    - line: 'cannot allocate memory in static TLS block'
      source: bminor/glibc:elf/dl-reloc.c
    - line: 'cannot load any more object with static TLS'
      source: bminor/glibc@0d547fcba7:elf/dl-open.c
  cause: >-
    A library was loaded after the space for thread-local data had been used up. This is
    import order, not a lack of memory.
  remedy: Import that package first, or name the library in LD_PRELOAD under `env`.

missing-module:
  patterns:
    # A dotted name means that the package is there and has lost a submodule, unless it is a namespace.
    - line: 'Error: No module named ''(?:(?:google|nvidia|jax_plugins)\.)?\w{1,80}'''
      source: python/cpython:Lib/importlib/_bootstrap.py
    - line: 'No module named \w{1,80}$'
      source: python/cpython:Lib/runpy.py
    - line: 'PackageNotFoundError: No package metadata was found for'
      source: python/cpython:Lib/importlib/metadata/__init__.py
    - line: 'jax requires jaxlib to be installed'
      source: jax-ml/jax:jax/_src/lib/__init__.py
    - line: 'Error: This requires the \w{1,40} module'
      source: keras-team/keras:keras/src/utils/module_utils.py
    - line: 'Error: Missing optional dependency'
      source: pandas-dev/pandas@0104da759e:pandas/compat/_optional.py
    - line: 'ImportError: `Import [\w.-]{1,40}` failed'
      source: pandas-dev/pandas:pandas/compat/_optional.py
  cause: A module is not installed. This is usually a gap in the environment, not a regression.
  remedy: Add the package that provides it to `pip` or `conda`.
