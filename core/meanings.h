/* What names mean: one table for zones, functions, kernels, modules and files. Names are compared by whole words, which
 * end at punctuation, at a capital and at digits. So "load batch" is in "loadBatch2" and not in "offload_batch". */
#pragma once

#include "core/base.h"

enum name_meaning {
    /* Of a zone or a function. These also serve as flags. */
    MEANS_INPUT,
    MEANS_WAIT,
    MEANS_BACKWARD,
    MEANS_OPERATOR,      /* one of PyTorch's own */
    MEANS_LIKE_OPERATOR, /* scoped, as any extension's operators are, or one of autograd's functions */
    MEANS_LOOP_HOLD,
    MEANS_IMPORT,
    MEANS_PYTHON_START,
    MEANS_PYTHON_EXIT,
    MEANS_COMPILING,     /* a stack enters a run-time compiler by it */
    MEANS_COMMUNICATION, /* on the host */
    MEANS_NCCL,
    MEANS_MPI,
    MEANS_MPI_INIT,
    MEANS_MPI_FINALIZE,
    MEANS_MPI_WAIT,
    MEANS_MPI_MESSAGE,
    MEANS_BARRIER,
    MEANS_REDUCE_SCATTER,
    MEANS_ALL_REDUCE,
    MEANS_ALL_GATHER,
    MEANS_ALL_TO_ALL,
    MEANS_BROADCAST,
    MEANS_REDUCE,
    MEANS_GATHER,
    MEANS_SCATTER,
    MEANS_SEND,
    MEANS_RECEIVE,
    /* Of a zone, of a kernel, and of a thread */
    MEANS_COLLECTION, /* of Python's garbage */
    MEANS_NCCL_KERNEL,
    MEANS_BACKWARD_THREAD,
    /* Of a zone */
    MEANS_PYTHON_CALL, /* as another profiler traces them */
    MEANS_MODULE,      /* of a PyTorch model */
    MEANS_TORCH_CALL,  /* a Python call that is PyTorch's own, or built in */
    /* Of an operator */
    MEANS_MATMUL_OPERATOR,
    MEANS_CONVOLUTION_OPERATOR,
    MEANS_ATTENTION_OPERATOR,
    /* Of a kernel. The first of these that its name has gives its class, as sinks/labels/kernel_classes.c lists them.
     */
    MEANS_COLLECTIVE_KERNEL,
    MEANS_LAYOUT_KERNEL,
    MEANS_COPY_KERNEL,
    MEANS_ATTENTION_KERNEL,
    MEANS_NORMALIZATION_KERNEL,
    MEANS_CONVOLUTION_KERNEL,
    MEANS_MATMUL_KERNEL,
    MEANS_INDEXING_KERNEL,
    MEANS_ELEMENTWISE_KERNEL,
    MEANS_REDUCTION_KERNEL,
    /* Of a kernel, beside its class */
    MEANS_WRAPPER_KERNEL, /* its template's arguments say what it does */
    MEANS_EAGER_KERNEL,   /* a framework launches it for one operator, and a compiler could fuse it */
    MEANS_LIBRARY_KERNEL,
    MEANS_FUSION, /* of Inductor's making */
    MEANS_POINTWISE_FUSION,
    MEANS_TF32_KERNEL,
    MEANS_PLAIN_FLOAT_KERNEL, /* it multiplies matrices without the tensor cores */
    MEANS_PLAIN_DOUBLE_KERNEL,
    MEANS_ALIGNED_KERNEL,
    MEANS_UNALIGNED_KERNEL,
    /* Of a CUDA call */
    MEANS_ASYNC,
    MEANS_EVENT,
    MEANS_QUERY,
    MEANS_CUDA_SYNC,
    MEANS_BLOCKING_COPY,
    /* Of a sampled function, or one at a call site */
    MEANS_NAMELESS, /* as Python's <module> and <lambda> are */
    MEANS_LAMBDA,   /* of C++ or Rust, without its scope */
    MEANS_UNNAMED,  /* zprof made it up, for want of a symbol */
    MEANS_INTERPRETER,
    MEANS_CUDA_FUNCTION,  /* of the runtime, of nvcc's making or of the toolkit's headers */
    MEANS_LIKE_CUDA_CALL, /* programs name functions of their own so too */
    MEANS_STATIC_CUDART,
    MEANS_THREAD_START,
    MEANS_CLOCK,
    MEANS_YIELD,
    MEANS_SPIN,
    MEANS_OPENMP_IDLE,
    MEANS_OPENBLAS_WAIT, /* its own code only waits, and its callees compute */
    MEANS_MUTEX,
    MEANS_CONDITION,
    MEANS_FUTURE,
    MEANS_OPENMP_TEAM,
    MEANS_TIMER,
    MEANS_JAVA_LAUNCHER,
    MEANS_JAVA_LOCK,
    MEANS_JAVA_PARKING, /* the VM's side of a Java method that waits */
    MEANS_JAVA_SLEEP,
    MEANS_READ,
    MEANS_FILE_LOCK,
    MEANS_GO_RUNTIME,
    MEANS_GO_LIBRARY, /* by the start of its import path, if it is written in Go */
    MEANS_GO_ROOT,
    MEANS_GO_END,
    MEANS_GO_MAIN,
    MEANS_GO_SEARCH,  /* of a thread, for a goroutine to run */
    MEANS_GO_LEAVING, /* a thread leaves its goroutine here, and what it does next is not for that one */
    MEANS_GO_PREEMPTION,
    MEANS_GO_COLLECTOR,
    MEANS_GO_POLLER, /* a thread waits here for the network and the next timer */
    MEANS_GO_MONITOR,
    MEANS_GO_RECEIVE,
    MEANS_GO_SLEEP,
    MEANS_GO_NETWORK_WAIT,
    MEANS_GO_ACCEPT,
    MEANS_GO_HANDOVER,    /* it may let another goroutine go on, as a deferred call often does */
    MEANS_TASK_SCHEDULER, /* a thread waits here while no goroutine or task can run */
    MEANS_MPI_DAEMON,
    MEANS_DISTRIBUTED,      /* of a library through which ranks wait for each other; also of a path */
    MEANS_LANGUAGE_LIBRARY, /* of C++, Rust, Go, Java or Numba, which is compiled into the program */
    MEANS_WARP_LAUNCH,      /* it calls a kernel on the CPU */
    /* Of a function that means compiling */
    MEANS_TORCH_COMPILER,
    MEANS_JAX_COMPILER,
    MEANS_TRITON_COMPILER,
    MEANS_NUMBA_COMPILER,
    MEANS_WARP_COMPILER,
    MEANS_NVRTC_COMPILER,
    MEANS_EARLY_STAGE, /* each compilation passes one of these, and then one of the next */
    MEANS_LATE_STAGE,
    /* Of a module, without its folder */
    MEANS_SYSTEM_LIBRARY,
    MEANS_OPENMP,
    MEANS_OPENBLAS,
    MEANS_CUDA_DRIVER,
    MEANS_CUDA_CORE,    /* the runtime, the driver and CUPTI */
    MEANS_CUDA_TOOLKIT, /* cuBLAS and the like, which call the runtime on the user's behalf */
    MEANS_FRAMEWORK,
    MEANS_TORCH_LIBRARY,
    MEANS_LLVM, /* it may compile code at run time */
    MEANS_JAVA,
    MEANS_V8_SCRIPT,
    MEANS_V8_OWN_CODE,
    MEANS_V8_INTERPRETER,
    MEANS_LIBUV_WAIT,
    MEANS_NODE_LIBRARY,
    MEANS_NODE,
    /* Of a module of Python's standard library, and of its functions that do this */
    MEANS_NETWORK,
    MEANS_WORKER_MAIN,
    MEANS_WORKERS_LOADER, /* a DataLoader that has worker processes */
    MEANS_QUEUE_GET,
    MEANS_SIMPLE_QUEUE, /* Python's, which is written in C: its function or its module */
    MEANS_QUEUE_PUT,
    MEANS_RESOURCE_TRACKER,
    /* Of asyncio's and gevent's functions, modules and types */
    MEANS_LOOP_ROUND,
    MEANS_LOOP_CALLBACK,
    MEANS_SLEEP,
    MEANS_ACQUIRE,
    MEANS_ACCEPT,
    MEANS_SOCKET_READ,
    MEANS_STREAM_READ,
    MEANS_THREAD_FUTURE,
    MEANS_GATHERING,
    MEANS_SELECTOR,
    MEANS_TASK_MODULE, /* in which tasks wait for each other */
    MEANS_STREAM,
    MEANS_SOCKET_TRANSPORT,
    MEANS_SECURE_TRANSPORT,
    MEANS_GEVENT_WAITER,
    MEANS_GEVENT_LOCK,
    MEANS_GEVENT_QUEUE,
    /* Of a path */
    MEANS_PYTHON_LIBRARY, /* installed or generated, and so not where the user would look */
    MEANS_PYTHON_STANDARD,
    MEANS_SYSTEM_HEADER,
    MEANS_INSTALLED, /* native code, or its source, that came in a package */
    MEANS_WARP,
    MEANS_GEVENT_SERVER,
    MEANS_GEVENT_HUB,
    MEANS_GO_ASSEMBLY,
    MEANS_LIBRARY_FOLDER, /* where that is likely, unless the code has a source file */
    MEANS_CUDA_HEADER,
};

#define MEANING(name) (UINT32_C(1) << MEANS_##name)
/* No rank can leave one of these before all have come. */
#define MEANINGS_COLLECTIVE (MEANING(BARRIER) | MEANING(ALL_REDUCE) | MEANING(ALL_GATHER) | MEANING(ALL_TO_ALL))

/* These allocate nothing and take no lock. A NULL name means nothing. */
bool name_means(const char *name, enum name_meaning meaning);
/* Those of the flags in `wanted` that the name has. */
uint32_t name_meanings(const char *name, uint32_t wanted);

/* Whether a function in a program's own file is the static cudart's. */
static inline bool function_is_of_static_cudart(const char *name, bool has_source_file)
{
    return name_means(name, MEANS_STATIC_CUDART) || (!has_source_file && name_means(name, MEANS_LIKE_CUDA_CALL));
}
