# Each entry has the exact set of `ids` that every one of its `logs` must give.

tolerance:
  ids: [tolerance]
  logs:
    - "Not equal to tolerance rtol=1e-07, atol=1e-05"
    - "Arrays are not almost equal to 6 decimals"
    - "AssertionError: Arrays are not almost equal up to 1 ULP (max difference is 4 ULP)"
    - "Items are not equal to 8 significant digits:"
    - "AssertionError: Arrays are not equal to 1 ULP (max is 2)"
    - "AssertionError: Tensor-likes are not close!"
    - "AssertionError: Scalars are not close!"
    - "AssertionError: False is not true : Tensors failed to compare as equal!With rtol=1.3e-06 and atol=1e-05"
    - "torch.autograd.gradcheck.GradcheckError: Jacobian mismatch for output 0 with respect to input 0,"
    - "not close where = (array([0]),)"
    - "Error in value equality check: Values not approximately equal"
    - "AssertionError: 1.0 != 1.1 within 7 places (0.10000000000000009 difference)"
    - "AssertionError: 1.0 != 1.5 within 1e-05 delta (0.5 difference)"
    - "assert 1.0 == 1.1 ± 1.1e-06"
    - "Expected: 1.1 ± 1.1e-06"
    - "assert [1.0, 2.0] == approx([1.0 ±....1 ± 2.1e-06])"
    - "+  where False = <function allclose at 0x7f00>(array([1.]), array([2.]))"
    - "+  where False = <built-in method allclose of type object at 0x7f00>(tensor(1.), tensor(2.))"
    - "GradcheckError: Jacobian computed with forward mode mismatch for output 0 with respect to input 0,"

gpu-memory:
  ids: [gpu-memory]
  logs:
    - "failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED"
    - "failed to create cublas handle: the library was not initialized"
    - "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"
    - "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
    - "RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED"
    - "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`"
    - "failed to allocate 10.76G (11553210368 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory"
    - "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB."
    - "RuntimeError: CUDA error: out of memory"
    - "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58"
    - "CUDARuntimeError: cudaErrorMemoryAllocation: out of memory"
    - "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
    - "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000,000,000 bytes"
    - "InternalError: CUDA runtime implicit initialization on GPU:0 failed. Status: out of memory"
    - "JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 19.59GiB."
    - "OOM when allocating tensor with shape[64,512] and type float on /job:localhost/replica:0/task:0/device:GPU:0"
    - "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00GiB (rounded to 1073741824)"
    - "InternalError: Failed copying input tensor in order to run _EagerConst: Dst tensor is not initialized."
    - "InternalError: Blas GEMM launch failed : a.shape=(32, 784), b.shape=(784, 128)"
    - "RuntimeError: Resource exhausted: Failed to allocate request for 32.00MiB (33554432B) on device ordinal 0"
    - "INTERNAL: Failed to allocate 50331648 bytes for new constant"
    - "InternalError: Blas xGEMMBatched launch failed : a.shape=[8,64,64]"

fork-after-init:
  ids: [fork-after-init]
  logs:
    - "RuntimeError: Cannot re-initialize CUDA in forked subprocess."
    - "RuntimeWarning: os.fork() was called. os.fork() is incompatible with multithreaded code, and JAX is"
    - "Terminating: fork() called from a process already using GNU OpenMP, this is unsafe."
    - "RuntimeError: Unable to handle autograd's threading in combination with fork-based multiprocessing."
    - |
      Failed setting context: CUDA_ERROR_NOT_INITIALIZED
        File "multiprocessing/popen_fork.py", line 71 in _launch
    - |
      Process ForkPoolWorker-2:
      CUDARuntimeError: cudaErrorInitializationError: initialization error
    - |
      RuntimeError: Caught RuntimeError in DataLoader worker process 0.
      RuntimeError: CUDA error: initialization error

autotuner-mismatch:
  ids: [autotuner-mismatch]
  logs:
    - "Results do not match the reference. This is likely a bug/unexpected loss of precision."
    - "conv_algorithm_picker.cc:705] Results mismatch between different convolution algorithms."
    - "Results mismatch between different GEMM algorithms. This is likely a bug/unexpected loss of precision."
    - "buffer_comparator.cc:149] Difference at 3557: -12.5601, expected -8.76762"
    - "INTERNAL: All algorithms tried for %dot.1 = f32[384,384]{1,0} dot(%a, %b) failed."
    - |
      INTERNAL: All algorithms tried for %cudnn-conv.1 failed. Per-algorithm errors:
        WRONG RESULTS

slice-race:
  ids: [slice-race]
  logs:
    - "Expected begin, end, and strides to be 1D equal size tensors"
    - "Expected begin, end, and strides to be 1D equal size tensors, but got shapes [2], [1], and [1] instead."

cpu-fallback:
  ids: [cpu-fallback]
  logs:
    - "a CUDA-enabled jaxlib is not installed. Falling back to CPU."
    - "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. Falling back to cpu."
    - "but either a TPU-enabled jaxlib or libtpu is not installed. Falling back to cpu."
    - "WARNING:absl:No GPU/TPU found, falling back to CPU. (Set TF_CPP_MIN_LOG_LEVEL=0 and rerun for more info.)"
    - "Skipping registering GPU devices..."
    - "AssertionError: Torch not compiled with CUDA enabled"
    - "Failed to create CUDAExecutionProvider. Require cuDNN 9.* and CUDA 12.*."
    - |
      Could not load dynamic library 'libnvinfer.so.7'
      Skipping registering GPU devices...

driver-too-old:
  ids: [driver-too-old]
  logs:
    - "CUDA driver version is insufficient for CUDA runtime version"
    - "CUDARuntimeError: cudaErrorInsufficientDriver"
    - "RuntimeError: The NVIDIA driver on your system is too old (found version 11040)."
    - "operation cudaGetLastError() failed: the provided PTX was compiled with an unsupported toolchain."
    - "failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"
    - "Error 804: forward compatibility was attempted on non supported HW"
    - "Error 803: system has unsupported display driver / cuda driver combination"
    - "RuntimeError: CUDA error: API call is not supported in the installed CUDA driver"
    - "kernel version 460.56.0 does not match DSO version 470.57.2 -- cannot find working devices"
    - "Failed to initialize NVML: Driver/library version mismatch"
    - "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6, please update your driver"
    - "RuntimeError: Found no NVIDIA driver on your system."
    - "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory"
    - "nvidia-container-cli: initialization error: nvml error: driver/library version mismatch: unknown."
    - "nvidia-container-cli: requirement error: unsatisfied condition: cuda >= 9.0"

cuda-library-mismatch:
  ids: [cuda-library-mismatch]
  logs:
    - "Loaded runtime CuDNN library: 8.5.0 but source was compiled with: 8.6.0."
    - "Loaded runtime CuDNN library: 7102 (compatibility version 7100) but source was compiled with 7004"
    - "RuntimeError: cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0) but found"
    - "RuntimeError: cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"
    - "Found cuSOLVER version 11405, but JAX was built against version 11502, which is newer."
    - "Outdated cuSPARSE installation found."
    - "RuntimeError: Unable to load cuSPARSE. Is it installed?"
    - "ptxas fatal   : Unsupported .version 8.4; current version is '8.2'"
    - "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12"
    - "symbol free_gemm_select version libcublasLt.so.11 not defined in file libcublasLt.so.11"
    - "Could not load library libcudnn_cnn_infer.so.8."
    - "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9, libcudnn_ops.so}"
    - "ImportError: libcudnn.so.8: cannot open shared object file: No such file or directory"
    - "OSError: libcudart.so.11.0: cannot open shared object file: No such file or directory"
    - "RuntimeError: Detected that PyTorch and torchvision were compiled with different CUDA major versions."
    - "The detected CUDA version (12.1) mismatches the version that was used to compile"

a fallback with its reason:
  ids: [cpu-fallback, cuda-library-mismatch]
  logs:
    - "CUDA backend failed to initialize: Found CUDA version 12010, but JAX was built against version 12020"
    - |
      Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: cannot open shared object file
      Skipping registering GPU devices...

no-kernel-image:
  ids: [no-kernel-image]
  logs:
    - "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    - "Failed to load in-memory CUBIN: CUDA_ERROR_NO_BINARY_FOR_GPU"
    - "CUDARuntimeError: cudaErrorNoKernelImageForDevice"
    - "hipErrorNoBinaryForGpu: Unable to find code object for all current devices!"
    - "RuntimeError: CUDA error: invalid device function"
    - "RuntimeError: cuDNN error: CUDNN_STATUS_ARCH_MISMATCH"
    - "NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible with the current PyTorch installation."
    - "Found GPU0 Tesla P100 which is of cuda capability 6.0."
    - "Found GPU0 Tesla V100 which is of compute capability (CC) 7.0."
    - "PyTorch no longer supports this GPU because it is too old."
    - "ptxas fatal   : Value 'sm_90a' is not defined for option 'gpu-name'"
    - "nvcc fatal   : Unsupported gpu architecture 'compute_86'"
    - "ptxas does not support CC 8.9"
    - "FATAL: this function is for sm80, but was built for sm750"
    - "GPUTooOldForTriton: Found Tesla P100 which is too old to be supported by the triton GPU compiler"

illegal-instruction:
  ids: [illegal-instruction]
  logs:
    - "Illegal instruction (core dumped)"
    - "Fatal Python error: Illegal instruction"
    - "The process was killed by SIGILL (Illegal instruction)."
    - "CalledProcessError: Command 'python' died with <Signals.SIGILL: 4>."
    - "process 0 terminated with signal SIGILL"
    - "Error: Process completed with exit code 132."
    - "Windows fatal exception: code 0xc000001d"
    - "RuntimeError: This version of jaxlib was built using AVX instructions, which your CPU and/or operating"
    - "The TensorFlow library was compiled to use AVX instructions, but these aren't available on your machine."
    - "RuntimeError: NumPy was built with baseline optimizations:"
    - "The processor must support the Intel(R) Advanced Vector Extensions (Intel(R) AVX) instructions."
    - "[1]    179220 illegal hardware instruction (core dumped)  python repro.py"

numpy-abi:
  ids: [numpy-abi]
  logs:
    - "A module that was compiled using NumPy 1.x cannot be run in"
    - "RuntimeError: module compiled against API version 0x10 but this version of numpy is 0xf"
    - "RuntimeError: module compiled against ABI version 0x1000009 but this version of numpy is 0x2000000"
    - "RuntimeError: module was compiled against NumPy C-API version 0x12 (NumPy 2.0) but the running NumPy"
    - "ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C header, got 88"
    - "ValueError: numpy.ufunc has the wrong size, try recompiling. Expected 192, got 216"
    - "ImportError: numpy.core.multiarray failed to import"
    - "ImportError: numpy._core.umath failed to import"
    - "AttributeError: _ARRAY_API not found"

jaxlib-mismatch:
  ids: [jaxlib-mismatch]
  logs:
    - "jaxlib version 0.4.14 is newer than and incompatible with jax version 0.4.6."
    - "RuntimeError: jaxlib is version 0.1.75, but this version of jax requires version >= 0.3.7."
    - "ImportError: This version of jax requires jaxlib version >= 0.4.1."
    - "JAX plugin jax_cuda12_plugin version 0.9.2 is installed, but it is not compatible with the installed jaxlib version 0.9.0.1"
    - "INVALID_ARGUMENT: Mismatched PJRT plugin PJRT API version (0.54) and framework PJRT API version 0.51)."
    - "INVALID_ARGUMENT: Unexpected PJRT_Client_Create_Args size: expected 88, got 72."
    - "AttributeError: module 'jaxlib.xla_client' has no attribute 'generate_pjrt_gpu_plugin_options'"

protobuf-mismatch:
  ids: [protobuf-mismatch]
  logs:
    - "TypeError: Descriptors cannot not be created directly."
    - "TypeError: Descriptors cannot be created directly."
    - "VersionError: Detected incompatible Protobuf Gencode/Runtime versions when loading attr_value.proto"
    - "This program requires version 3.7.0 of the Protocol Buffer runtime library, but the installed version is 2.6.1."
    - "ImportError: cannot import name 'builder' from 'google.protobuf.internal'"
    - "AttributeError: module 'google.protobuf.descriptor' has no attribute '_internal_create_key'"
    - "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'"
    - "TypeError: __init__() got an unexpected keyword argument 'serialized_options'"
    - "ImportError: _ops.so: undefined symbol: _ZN6google8protobuf8internal26fixed_address_empty_stringE"

duplicate-openmp:
  ids: [duplicate-openmp]
  logs:
    - "OMP: Error #15: Initializing libomp.dylib, but found libiomp5.dylib already initialized."
    - "OMP: Error #15: Initializing libiomp5md.dll, but found libiomp5md.dll already initialized."
    - "OMP: Hint This means that multiple copies of the OpenMP runtime have been linked into the program."
    - "Found Intel OpenMP ('libiomp') and LLVM OpenMP ('libomp') loaded at"
    - "Error: mkl-service + Intel(R) MKL: MKL_THREADING_LAYER=INTEL is incompatible with libgomp.so.1 library."

shared-memory:
  ids: [shared-memory]
  logs:
    - "DataLoader worker (pid 572) is killed by signal: Bus error."
    - "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm)."
    - "It is possible that dataloader's workers are out of shared memory."
    - "RuntimeError: unable to write to file </torch_18693_1954506624>"
    - "RuntimeError: unable to allocate shared memory(shm) for file </torch_1_2_0>: No space left on device (28)"
    - "NCCL WARN Error while creating shared memory segment nccl-shm-recv-1-2-3 (size 9637888)"
    - "NCCL WARN Error: failed to extend /dev/shm/nccl-abc to 9637892 bytes"
    - "NCCL WARN Call to posix_fallocate failed : No space left on device"
    - "OSError: [Errno 28] No space left on device: '/dev/shm/batch'"

system-library:
  ids: [system-library]
  logs:
    - "ImportError: libstdc++.so.6: version `GLIBCXX_3.4.20' not found"
    - "ImportError: libm.so.6: version `GLIBC_2.29' not found (required by _core.so)"
    - "ImportError: libstdc++.so.6: version `CXXABI_1.3.15' not found"
    - "symbol _ZdlPvm, version CXXABI_1.3.9 not defined in file libstdc++.so.6 with link time reference"
    - "ImportError: libGL.so.1: cannot open shared object file: No such file or directory"
    - "OSError: libcurl.so.4: cannot open shared object file: No such file or directory"
    - "python: error while loading shared libraries: libpython3.9.so.1.0: cannot open shared object file"
    - "ImportError: Error loading shared library libstdc++.so.6: No such file or directory"
    - "ImportError: dlopen(_C.cpython-36m-darwin.so, 9): Library not loaded: @rpath/libATen.dylib"
    - "ImportError: DLL load failed while importing _pywrap_tensorflow_internal: The specified module could not be found."
    - "Intel MKL FATAL ERROR: Cannot load libmkl_avx2.so or libmkl_def.so."
    - "Intel oneMKL FATAL ERROR: Cannot load libmkl_def.so.3."

no-compiler:
  ids: [no-compiler]
  logs:
    - "torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx: (None, 'g++')"
    - "RuntimeError: Failed to find C compiler. Please specify via CC environment variable."

static-tls:
  ids: [static-tls]
  logs:
    - "ImportError: libgomp-d22c30c5.so.1.0.0: cannot allocate memory in static TLS block"
    - "python: error while loading shared libraries: libjemalloc.so.2: cannot allocate memory in static TLS block"
    - "ImportError: dlopen: cannot load any more object with static TLS"

missing-module:
  ids: [missing-module]
  logs:
    - "ModuleNotFoundError: No module named 'tensorflow'"
    - "ModuleNotFoundError: No module named 'google.protobuf'"
    - "python: No module named pytest"
    - "importlib.metadata.PackageNotFoundError: No package metadata was found for torch"
    - "ModuleNotFoundError: jax requires jaxlib to be installed."
    - "ImportError: This requires the scipy module. You can install it via `pip install scipy`"
    - "ImportError: Missing optional dependency 'pyarrow'."
    - "ImportError: `Import pyarrow` failed."

host-memory:
  ids: [host-memory]
  logs:
    - "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array with shape (100000, 100000)"
    - "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 80000000000 bytes."
    - "RESOURCE_EXHAUSTED: Out of memory allocating 80000000000 bytes."
    - "RESOURCE_EXHAUSTED: Out of host memory while trying to allocate 70.00GiB"
    - "OOM when allocating tensor with shape[64,512] and type float on /job:localhost/replica:0/task:0/device:CPU:0"
    - "terminate called after throwing an instance of 'std::bad_alloc'"
    - "MemoryError: std::bad_alloc"
    - "OSError: [Errno 12] Cannot allocate memory"
    - "OpenBLAS error: Memory allocation still failed after 10 retries, giving up."

worker-killed:
  ids: [worker-killed]
  logs:
    - "DataLoader worker (pid 572) is killed by signal: Killed."
    - "torch.distributed.elastic.multiprocessing.api:failed (exitcode: -9) local_rank: 0"
    - "ProcessExitedException: process 1 terminated with signal SIGKILL"
    - "slurm_script: line 31:  6521 Killed python train.py"

start-method:
  ids: [start-method]
  logs:
    - "An attempt has been made to start a new process before the"

already-initialized:
  ids: [already-initialized]
  logs:
    - "RuntimeError: Virtual devices cannot be modified after being initialized"
    - "RuntimeError: Intra op parallelism cannot be modified after initialization."
    - "RuntimeError: Error: cannot set number of interop threads after parallel work has started"
    - "RuntimeError: context has already been set"

missing-device:
  ids: [missing-device]
  logs:
    - "RuntimeError: No CUDA GPUs are available"
    - "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu."
    - "RuntimeError: CUDA error: invalid device ordinal"
    - "RuntimeError: CUDA error: no CUDA-capable device is detected"
    - "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    - "Status: all CUDA-capable devices are busy or unavailable"
    - "failed call to cuInit: CUDA_ERROR_SYSTEM_NOT_READY: system not yet initialized"
    - "RuntimeError: Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False."
    - "RuntimeError: Unable to initialize backend 'cuda': FAILED_PRECONDITION: No visible GPU devices."
    - "RuntimeError: Unknown backend: 'gpu' requested, but no platforms that are instances of gpu are present."
    - "RuntimeError: Unknown backend cuda. Available backends are ['cpu']"
    - "ValueError: compiling computation that requires 8 logical devices, but only 1 XLA devices are available"
    - "ValueError: Number of devices 1 must be >= the product of mesh_shape (4, 2)"

different-gpus:
  ids: [different-gpus]
  logs:
    - "executable is built for device CUDA:0 of type \"TITAN V\"; cannot run it on device CUDA:1 of type \"Quadro K2200\""

unsupported-on-device:
  ids: [unsupported-on-device]
  logs:
    - "RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'"
    - "NotImplementedError: The operator 'aten::multilabel_margin_loss_forward' is not currently implemented for the MPS device."
    - "RuntimeError: Current CUDA Device does not support bfloat16. Please switch dtype to float16."
    - "The Conv2D op currently only supports the NHWC tensor format on the CPU. The op was given the format: NCHW"
    - "Default MaxPoolingOp only supports NHWC on device type CPU"
    - "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376."
    - "RuntimeError: CUDA error: too many resources requested for launch"
    - "ptxas error   : Feature '.bf16' requires .target sm_80 or higher"

not-deterministic:
  ids: [not-deterministic]
  logs:
    - "RuntimeError: put_ does not have a deterministic implementation, but you set 'torch.use_deterministic_algorithms(True)'."
    - "UnimplementedError: A deterministic GPU implementation of ResizeNearestNeighborGrad is not currently available."
    - "UnimplementedError: Determinism is not yet supported in GPU implementation of DenseBincount."

gpu-kernel-fault:
  ids: [gpu-kernel-fault]
  logs:
    - "RuntimeError: CUDA error: an illegal memory access was encountered"
    - "RuntimeError: CUDA error: device-side assert triggered"
    - "RuntimeError: CUDA error: misaligned address"

cudnn-failed:
  ids: [cudnn-failed]
  logs:
    - "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"
    - "Could not create cudnn handle: CUDNN_STATUS_NOT_INITIALIZED"
    - "XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed."
    - "UnimplementedError: DNN library is not found."
    - "UnknownError: Failed to get convolution algorithm."
    - "NotFoundError: No algorithm worked!  Error messages:"
    - "RuntimeError: GET was unable to find an engine to execute this computation"

no-cuda-toolkit:
  ids: [no-cuda-toolkit]
  logs:
    - "InternalError: libdevice not found at ./libdevice.10.bc"
    - "OSError: CUDA_HOME environment variable is not set."

nccl-failed:
  ids: [nccl-failed]
  logs:
    - "NCCL error in: NCCLUtils.hpp:275, unhandled system error (run with NCCL_DEBUG=INFO for details)"

heap-corruption:
  ids: [heap-corruption]
  logs:
    - "double free or corruption (out)"
    - "corrupted size vs. prev_size"
    - "free(): invalid pointer"
    - "malloc(): corrupted top size"
    - "munmap_chunk(): invalid pointer"

broken-numpy:
  ids: [broken-numpy]
  logs:
    - "Importing the numpy C-extensions failed."
    - "Importing the multiarray numpy extension module failed."

torch-extension-mismatch:
  ids: [torch-extension-mismatch]
  logs:
    - "ImportError: bindings.so: undefined symbol: _ZN2at3absERKNS_6TensorE"
    - "RuntimeError: operator torchvision::nms does not exist"
    - "RuntimeError: No such operator torchvision::nms"
    - "RuntimeError: Couldn't load custom C++ ops."

keras-version:
  ids: [keras-version]
  logs:
    - "AttributeError: `tf.compat.v1.keras` is not available with Keras 3."
    - "ImportError: `keras.optimizers.legacy` is not supported in Keras 3."
    - "ValueError: File format not supported: filepath=model. Keras 3 only supports V3 `.keras` files and"

changed-api:
  ids: [changed-api]
  logs:
    - "AttributeError: module 'jax' has no attribute 'linear_util'"
    - "AttributeError: module 'numpy' has no attribute 'float'."
    - "ImportError: cannot import name 'linear_util' from 'jax'"
    - "ImportError: cannot import name 'tril' from 'scipy.linalg'"
    - "ModuleNotFoundError: No module named 'jax.linear_util'"
    - "AttributeError: `np.float_` was removed in the NumPy 2.0 release."
    - "AttributeError: jax.interpreters.xla.xe was removed in JAX v0.4.36."
    - "AttributeError: wraps was deprecated in JAX v0.6.0 and removed in JAX v0.7.0"
    - "ValueError: Unable to avoid copy while creating an array as requested."
    - "_pickle.UnpicklingError: Weights only load failed."

unsupported-version:
  ids: [unsupported-version]
  logs:
    - "ImportError: Numba needs NumPy 2.5 or less. Got NumPy 2.6."
    - "ImportError: Pandas requires version '3.0.0' or newer of 'jinja2' (version '2.11.3' currently installed)."
    - "RuntimeError: Dynamo is not supported on Python 3.13+"
    - "ImportError: Python version mismatch: module was compiled for Python 3.11, but the interpreter version is incompatible: 3.12.1."
    - "ValueError: unsupported pickle protocol: 5"

unknown-xla-flag:
  ids: [unknown-xla-flag]
  logs:
    - "parse_flags_from_env.cc:234] Unknown flag in XLA_FLAGS: --xla_no_such_flag"

thread-limit:
  ids: [thread-limit]
  logs:
    - "OpenBLAS blas_thread_init: pthread_create failed for thread 31 of 64: Resource temporarily unavailable"
    - "OpenBLAS : Program is Terminated. Because you tried to allocate too many memory regions."
    - "libgomp: Thread creation failed: Resource temporarily unavailable"
    - "Check failed: ret == 0 (11 vs. 0)Thread tf_XLAEigen creation via pthread_create() failed."
    - "RuntimeError: can't start new thread"

open-files:
  ids: [open-files]
  logs:
    - "OSError: [Errno 24] Too many open files"
    - "RuntimeError: received 0 items of ancdata"

no-space:
  ids: [no-space]
  logs:
    - "OSError: [Errno 28] No space left on device"
    - "OSError: [Errno 122] Disk quota exceeded"

port-in-use:
  ids: [port-in-use]
  logs:
    - "OSError: [Errno 98] Address already in use"
    - "code: -98, name: EADDRINUSE, message: address already in use"

no-network:
  ids: [no-network]
  logs:
    - "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>"
    - "OSError: [Errno 101] Network is unreachable"
    - "RuntimeError: [enforce fail at device.cc:127] rp != nullptr. Unable to find address for: 2e3c6f147588"

locale:
  ids: [locale]
  logs:
    - "UnicodeDecodeError: 'ascii' codec can't decode byte 0xc3 in position 7: ordinal not in range(128)"
    - "locale.Error: unsupported locale setting"
    - "ZoneInfoNotFoundError: 'No time zone found with key Europe/Paris'"

unloadable-library:
  ids: [unloadable-library]
  logs:
    - "ImportError: libtorch_cpu.so: cannot enable executable stack as shared object requires: Invalid argument"
    - "ImportError: libtorch_cpu.so: failed to map segment from shared object"
    - "ImportError: _core.so: invalid ELF header"
    - "OSError: libz.so: wrong ELF class: ELFCLASS32"
    - "_pywrap_tensorflow_internal.so: mach-o, but wrong architecture"

missing-build-tool:
  ids: [missing-build-tool]
  logs:
    - "main.c:4:10: fatal error: Python.h: No such file or directory"
    - "RuntimeError: Ninja is required to load C++ extensions"
    - "TritonMissing: Cannot find a working triton installation."

jit-memory:
  ids: [jit-memory]
  logs:
    - "E0519 19:21:46.312134  139941 execution_engine.cc:54] LLVM compilation error: Cannot allocate memory"
    - "contiguous_section_memory_manager.cc:70] releaseMappedMemory failed with error: Cannot allocate memory"
    - "allocateMappedMemory failed with error: Cannot allocate memory"
    - "LLVM ERROR: Unable to allocate section memory!"

unpicklable-local:
  ids: [unpicklable-local]
  logs:
    - "AttributeError: Can't pickle local object 'test_it.<locals>.work'"
    - "AttributeError: Can't get local object 'test_it.<locals>.<lambda>'"
    - "_pickle.PicklingError: Can't pickle local object <function test_it.<locals>.work at 0x7f00>"
    - "AttributeError: Can't get local attribute 'test_it.<locals>.work' on <function test_it at 0x7f00>"
    - "_pickle.PicklingError: Can't pickle <function f.<locals>.g at 0x7f00>: it's not found as test_it.f.<locals>.g"

unreliable-timings:
  ids: [unreliable-timings]
  logs:
    - "Unreliable test timings! On an initial run, this test took 412.07ms, which exceeded the deadline of 200.00ms, but"
    - "hypothesis.errors.DeadlineExceeded: Test took 301.22ms, which exceeds the deadline of 200.00ms. If you expect"
    - "hypothesis.errors.FailedHealthCheck: Input generation is slow: Hypothesis only generated 3 valid inputs after 1.20 seconds."
    - "hypothesis.errors.FailedHealthCheck: Data generation is extremely slow: Only produced 9 valid examples in 1.13 seconds"

referenced-array:
  ids: [referenced-array]
  logs:
    - |
      ValueError: cannot resize an array that references or is referenced
      by another array in this way.
      Use the np.resize function or refcheck=False

harmless notices:
  ids: []
  logs:
    - ""
    - "Could not load dynamic library 'libnvinfer.so.6'; dlerror: libnvinfer.so.6: cannot open shared object file"
    - "Could not load dynamic library 'libcudart.so.11.0'; dlerror: libcudart.so.11.0: cannot open shared object file"
    - "TF-TRT Warning: Could not find TensorRT"
    - "Could not find cuda drivers on your machine, GPU will not be used."
    - "Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN when one has already been"
    - "Unable to register cuBLAS factory: Attempting to register factory for plugin cuBLAS when one has already been"
    - "oneDNN custom operations are on. You may see slightly different numerical results due to floating-point"
    - "This TensorFlow binary is optimized to use available CPU instructions in performance-critical operations."
    - "Your CPU supports instructions that this TensorFlow binary was not compiled to use: AVX2 FMA"
    - "Loaded cuDNN version 8907"
    - "The NVIDIA driver's CUDA version is 12.4 which is older than the PTX compiler version (12.6.85)."
    - "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.10GiB with freed_by_count=0."
    - "RuntimeWarning: numpy.ufunc size changed, may indicate binary incompatibility. Expected 192 from C header"
    - "DeprecationWarning: This process (pid=7) is multi-threaded, use of fork() may lead to deadlocks in the child."
    - "OMP: Info #276: omp_set_nested routine deprecated, please use omp_set_max_active_levels instead."
    - "SKIPPED [1] test_a.py:3: could not import 'torch': No module named 'torch'"
    - "DeprecationWarning: jax.core.Var is deprecated and will be removed in JAX v0.13.0."
    - "INFO:jax._src.xla_bridge:Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so"
    - "failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected"
    - "UserWarning: put_ does not have a deterministic implementation, but you set 'torch.use_deterministic_algorithms(True, warn_only=True)'."
    - "CUDA libdevice not found at libdevice.10.bc; using Triton's bundled"
    - "python: libc.so.6: weak version `GLIBC_2.38' not found (required by _core.so)"
    - "ERROR: ld.so: object 'overlay.so' from LD_PRELOAD cannot be preloaded (wrong ELF class: ELFCLASS32): ignored."
    - "OpenBLAS warning: precompiled NUM_THREADS exceeded, adding auxiliary array for thread metadata."
    - "UserWarning: Pandas requires version '2.8.4' or newer of 'numexpr' (version '2.7.3' currently installed)."
    - "The detected CUDA version (12.4) has a minor version mismatch with the version that was used to compile PyTorch (12.1)."
    - "} catch (const std::bad_alloc& error) {"

failures of other kinds:
  ids: []
  logs:
    - "assert 1 == 2"
    - "Arrays are not equal"
    - "AssertionError: Tensor-likes are not equal!"
    - "AssertionError: [Chex] Trees 0 and 1 differ in leaves 'w': shapes: (20,) != (15,)."
    - "MemoryError"
    - "Failed setting context: CUDA_ERROR_NOT_INITIALIZED"
    - |
      Failed setting context: CUDA_ERROR_NOT_INITIALIZED
        File "multiprocessing/popen_spawn_posix.py", line 32 in __init__
    - 'File "multiprocessing/popen_fork.py", line 71 in _launch'
    - "Fatal Python error: Aborted"
    - "Fatal Python error: Bus error"
    - "The process was killed by SIGSEGV (Segmentation fault)."
    - "RuntimeError: CUDA error: an illegal instruction was encountered"
    - "INTERNAL: All algorithms tried for %cudnn-conv.1 failed."
    - "InvalidArgumentError: slice index 4 of dimension 0 out of bounds. [Op:StridedSlice]"
    - "AttributeError: module 'mine' has no attribute 'run'"
    - "AttributeError: module 'torchmetrics' has no attribute 'F1'"
    - "ImportError: cannot import name 'run' from 'jaxtyping'"
    - "ModuleNotFoundError: No module named 'mine.run'"
    - "UnicodeDecodeError: 'utf-8' codec can't decode byte 0x89 in position 0: invalid start byte"
    - "RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Bool'"
    - "ImportError: _core.so: undefined symbol: _ZN4mine3runEv"
    - "alg: aead: Failed to allocate request for gcm"
    - "LLVM compilation error: Symbols not found"
    - "allocateMappedMemory failed with error: Permission denied"
    - "TypeError: cannot pickle '_thread.lock' object"
    - "_pickle.PicklingError: Can't pickle <class 'mine.Model'>: it's not found as mine.Model"
    - "AttributeError: Can't get attribute 'Model' on <module '__main__'>"
    - "UnboundLocalError: cannot access local variable 'x' where it is not associated with a value"
    - "hypothesis.errors.FailedHealthCheck: It looks like this test is filtering out a lot of inputs."
    - "hypothesis.errors.FlakyFailure: Hypothesis test_it(x=0) produces unreliable results: Falsified on the first call"
    - "grpc.RpcError: StatusCode.DEADLINE_EXCEEDED: Deadline Exceeded"
    - "BufferError: cannot resize an array that is exporting buffers"
    - "ValueError: cannot resize this array: it does not own its data"

haiku-amd:
  ids: [tolerance]
  logs:
    - |
      AssertionError:
      Not equal to tolerance rtol=1e-07, atol=1e-05

      Mismatched elements: 91 / 108 (84.3%)
      Max absolute difference: 0.001465

keras-tf32:
  ids: [tolerance, fork-after-init]
  logs:
    - |
      cuda_driver.cc:149] Failed setting context: CUDA_ERROR_NOT_INITIALIZED: initialization error
      Fatal Python error: Aborted
        File "multiprocessing/popen_fork.py", line 71 in _launch
      AssertionError:
      Not equal to tolerance rtol=1e-06, atol=0.001
       x: array([5.68042  , 4.3220215], dtype=float32)
       y: array([5.679, 4.32 ])

tf-slice-race:
  ids: [slice-race]
  logs:
    - |
      Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
      InvalidArgumentError: Expected begin, end, and strides to be 1D equal size tensors, but got shapes [2], [1], and [1]

siren-autotuner:
  ids: [autotuner-mismatch]
  logs:
    - |
      buffer_comparator.cc:149] Difference at 3557: -12.5601, expected -8.76762
      triton_autotuner.cc:816] Results do not match the reference. This is likely a bug/unexpected loss of precision.
      XlaRuntimeError: INTERNAL: All algorithms tried for %dot.1 = f32[384,384]{1,0} dot(%a, %b) failed.

gpu-memory with TensorFlow feeding the data:
  ids: [gpu-memory]
  logs:
    - |
      Could not load dynamic library 'libnvinfer.so.6'; dlerror: libnvinfer.so.6: cannot open shared object file
      Could not load dynamic library 'libnvinfer_plugin.so.6'; dlerror: libnvinfer_plugin.so.6: cannot open shared object file
      Cannot dlopen some TensorRT libraries. If you would like to use Nvidia GPU with TensorRT, please make sure
      failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED
      Fatal Python error: Aborted
