#include "core/meanings.h"

#include <string.h>

/* No stack has one of these while it runs the compiled code, or finds it in the cache in memory. Before Python 3.11, a
 * method's name lacks its class. */
#define TORCH_COMPILER                                                                                       \
    "=ConvertFrame.__call__$|=ConvertFrameAssert.__call__$|=compile_inner$|=compile_fx$|=compile_fx_inner$|" \
    "_wrapped_bw_compiler$|=aot_module_simplified$|=aot_stage1_graph_capture$|=aot_stage2_compile$|"         \
    "=CachingAutotuner.precompile$"
#define JAX_COMPILER                                                                                                  \
    "=trace_to_jaxpr$|=trace_to_jaxpr_dynamic$|=_pjit_lower$|=lower_sharding_computation$|=MeshComputation.compile$|" \
    "=compile_or_get_cached$|=backend_compile$|=backend_compile_and_load$"
#define TRITON_COMPILER                                                                             \
    "=JITFunction._do_compile$|=ast_to_ttir$|make_ttir$|make_ttgir$|make_llir$|=CUDABackend.make_|" \
    "=compile_module_from_src$"
/* Not its dispatcher's compile(), which may only load from the cache. */
#define NUMBA_COMPILER "=_FunctionCompiler.compile$|=CUDADispatcher.compile$|=compile_extra$"
#define WARP_COMPILER "=Module._compile$|=ModuleBuilder.codegen$|=wp_compile_cpp$|=wp_compile_cuda$|=wp_cuda_compile_"
#define NVRTC_COMPILER "=nvrtcCompileProgram$|=nvJitLinkComplete$|=nvPTXCompilerCompile$"

/* Each row lists patterns between bars, and the first that fits decides. A pattern fits any run of whole words, and its
 * small letters fit capitals too.
 *
 *     !    first: the name does not mean this         space  nothing, or punctuation between two words
 *     ^    first: at the start, or after "void "      ~      a space
 *     =    first: likewise, and in this very case     *      any words
 *     $    the end                                    @      a capital comes next
 *     %    a library's version or hash, and ".so"
 *
 * It is a switch since an array of pointers would cost every process that loads the library a relocation for each. */
static const char *patterns_of(enum name_meaning meaning)
{
    // clang-format off
    switch (meaning) {
    case MEANS_INPUT:            return "!meta data|data loader|data loaders|data load|data loading|input pipeline|"
                                        "^iterator get next|!batch size|!batch norm|load batch|load batches|next batch|"
                                        "get batch|get batches|fetch batch|fetch batches|prefetch batch|preload batch";
    case MEANS_WAIT:             return "!no wait|wait|waits|waiting|await|awaiting|wait all|wait any|wait pid|"
                                        "timed wait|task wait|busy wait|spin wait|block until|block*ready|barrier|"
                                        "synchronize|synchronise|synchronizing|synchronising|synchronization|"
                                        "synchronisation|^join$|^join~|^idle$|.acquire$|method acquire of|"
                                        "::_local_scalar_dense$";
    case MEANS_BACKWARD:         return "=autograd::engine::";
    case MEANS_OPERATOR:         return "=aten::|=c10d::";
    case MEANS_LIKE_OPERATOR:    return "::|!~|:|Backward";
    case MEANS_LOOP_HOLD:        return "=(holding~the~event~loop)";
    case MEANS_IMPORT:           return "=_find_and_load$";
    case MEANS_PYTHON_START:     return "=Py_Initialize";
    case MEANS_PYTHON_EXIT:      return "Py_Finalize|=(interpreter~exiting)";
    case MEANS_COMPILING:        return TORCH_COMPILER "|" JAX_COMPILER "|" TRITON_COMPILER "|" NUMBA_COMPILER "|"
                                        WARP_COMPILER "|" NVRTC_COMPILER;
    case MEANS_COMMUNICATION:    return "!Init|!Initialized|!Finalize|!Finalized|!File|!Wtime|=MPI_|=PMPI_|^gloo:";
    case MEANS_NCCL:             return "^nccl|^rccl";
    case MEANS_MPI:              return "=MPI_|=PMPI_";
    case MEANS_MPI_INIT:         return "=MPI_Init";
    case MEANS_MPI_FINALIZE:     return "=MPI_Finalize|=PMPI_Finalize|=ompi_mpi_finalize";
    case MEANS_MPI_WAIT:         return "wait|waitall|waitany|waitsome|test|testall|testany|testsome|probe|iprobe|"
                                        "mprobe|improbe|=MPI_Win_";
    case MEANS_MPI_MESSAGE:      return "send|bsend|rsend|ssend|isend|ibsend|irsend|issend|recv|irecv|mrecv|imrecv|"
                                        "sendrecv|isendrecv|start|startall|put$|get$|accumulate$";
    case MEANS_BARRIER:          return "barrier";
    case MEANS_REDUCE_SCATTER:   return "reduce scatter";
    case MEANS_ALL_REDUCE:       return "all reduce|=c10d::Reducer::";
    case MEANS_ALL_GATHER:       return "all gather|all gatherv";
    case MEANS_ALL_TO_ALL:       return "all to all|all to allv|all to allw";
    case MEANS_BROADCAST:        return "broadcast|bcast";
    case MEANS_REDUCE:           return "reduce";
    case MEANS_GATHER:           return "gather";
    case MEANS_SCATTER:          return "scatter";
    case MEANS_SEND:             return "send|isend|sendrecv";
    case MEANS_RECEIVE:          return "recv|irecv";

    case MEANS_COLLECTION:       return "=gc~(gen";
    case MEANS_NCCL_KERNEL:      return "^nccl*kernel|^rccl*kernel|^msccl*kernel|^mscclpp*kernel";
    case MEANS_BACKWARD_THREAD:  return "pt_autograd";

    case MEANS_PYTHON_CALL:      return ".py(|=<built-in~|=nn.Module:";
    case MEANS_MODULE:           return "=nn.Module:";
    case MEANS_TORCH_CALL:       return "=<built-in~|=torch/|/site-packages/torch/|/dist-packages/torch/|=contextlib.py";

    case MEANS_MATMUL_OPERATOR:        return "mm|addmm|bmm|baddbmm|addbmm|mv|addmv|matmul";
    case MEANS_CONVOLUTION_OPERATOR:   return "convolution|conv";
    case MEANS_ATTENTION_OPERATOR:     return "attention|attn";

    case MEANS_COLLECTIVE_KERNEL:    return "^nccl|^rccl|^msccl|^mscclpp|!block|!warp|all reduce|all gather|"
                                            "reduce scatter|all to all|cross device reduce|nvshmemi";
    case MEANS_LAYOUT_KERNEL:        return "nchw to nhwc|nhwc to nchw|=batched_transpose|=transpose_NCHW2CNHW|"
                                            "=transpose_CNHW2NCHW|tensor transform generic|nhwc add padding";
    case MEANS_COPY_KERNEL:          return "direct copy|copy kernel|cat array|concatenate|=cupy_copy|memcpy|"
                                            "transpose kernel|transpose fusion|reshape and cache|store kv cache|copy buffer";
    case MEANS_ATTENTION_KERNEL:     return "!indices|!rng|flash|fmha|attn|attention|sdpa|batch prefill|batch decode";
    case MEANS_NORMALIZATION_KERNEL: return "batch norm|layer norm|group norm|rms norm|instance norm|bn fw|bn bw|bn fwd|bn bwd|"
                                            "gamma beta|rowwise moments|soft max";
    case MEANS_CONVOLUTION_KERNEL:   return "conv|convolve|convolution|fprop|dgrad|wgrad|scudnn|winograd|igemm|implicit gemm";
    case MEANS_MATMUL_KERNEL:        return "gemm|sgemm|dgemm|hgemm|cgemm|zgemm|gcgemm|gemv|gemmk|=Cijk|nvjet|matmul|^bmm|"
                                            "split Kreduce|marlin|=triton_mm|=triton_bmm|=triton_tem*mm|=triton_tem*addmm";
    case MEANS_INDEXING_KERNEL:      return "!with index|index|indices|gather|scatter|embedding backward|"
                                            "embedding codegen|embedding bag|pool|top k|sort|scan";
    case MEANS_ELEMENTWISE_KERNEL:   return "!reduce|elementwise|multi tensor apply|dropout|rotary|act and mul|"
                                            "=loop_*fusion|=wrapped_|=EigenMetaKernel|for each|quant|quantize|sub tensor op|"
                                            "!sum|!max$|!min$|=cupy_";
    case MEANS_REDUCTION_KERNEL:     return "reduce|reduction|=cupy_";

    case MEANS_WRAPPER_KERNEL:      return "=cutlass*::Kernel|::device_kernel|::kentry";
    case MEANS_LIBRARY_KERNEL:      return "=cutlass|=at::|=cub::|=thrust::|cudnn|cublas|nvjet|=Cijk|xmma|=volta_|=turing_|"
                                           "=ampere_|=maxwell_|=sm|flash|fmha|deep gemm|marlin|=ck|=triton_|=CUDA~graph";
    case MEANS_FUSION:              return "=triton_poi|=triton_red|=triton_per|=triton_for";
    case MEANS_POINTWISE_FUSION:    return "=triton_poi|=triton_for";
    case MEANS_EAGER_KERNEL:        return "fused dropout|!fused|!fusion|=at::native::|cudnn::bn|=cupy_|=EigenMetaKernel|"
                                           "softmax warp";
    case MEANS_TF32_KERNEL:         return "tf32|tensorop|nvjet|xf32";
    case MEANS_PLAIN_FLOAT_KERNEL:  return "!=maxwell_|!tensorop|!884|!1688|!16816|!tf32|!fp16|!bf16|!f16|sgemm|scudnn|ffma|f32f32_f32f32";
    case MEANS_PLAIN_DOUBLE_KERNEL: return "dgemm|d884gemm|f64f64";
    case MEANS_ALIGNED_KERNEL:      return "align8|align16";
    case MEANS_UNALIGNED_KERNEL:    return "align1|f16*align2|fp16_sgemm|fp16_scudnn|bf16_sgemm";

    case MEANS_ASYNC:            return "Async";
    case MEANS_EVENT:            return "Event";
    case MEANS_QUERY:            return "Query";
    case MEANS_CUDA_SYNC:        return "=cu*Synchronize|=cuda*Synchronize";
    case MEANS_BLOCKING_COPY:    return "!Async|=cuMemcpy|=cudaMemcpy";

    case MEANS_NAMELESS:         return ">$";
    case MEANS_LAMBDA:           return "=operator()|={closure";
    case MEANS_UNNAMED:          return "+0|+?$|=(generated|=(unknown)|=(other)|=(too~many";
    case MEANS_INTERPRETER:      return "=(interpreter";
    case MEANS_CUDA_FUNCTION:    return "=libcudart_static_|=__cuda|=__cudart|=cudart::|__device_stub_|=thrust::|"
                                        "=cub::|=cudaMem|=cudaMemcpy|=cudaMemset|=cudaMalloc|=cudaFree|=cudaLaunch|"
                                        "=cudaGraphLaunch|=cuda*Synchronize";
    case MEANS_LIKE_CUDA_CALL:   return "=cuda@|=__cuda|=__cudart";
    case MEANS_STATIC_CUDART:    return "=libcudart_static_";
    case MEANS_THREAD_START:     return "=_start$|=make_fcontext$";
    case MEANS_CLOCK:            return "clock_gettime|gettimeofday|=[vdso]";
    case MEANS_YIELD:            return "sched_yield$";
    case MEANS_SPIN:             return "=pthread_spin_lock$|=blas_thread_server$";
    case MEANS_OPENMP_IDLE:      return "thread_start$|yield";
    case MEANS_OPENBLAS_WAIT:    return "=exec_blas$|=exec_blas_async_wait$|=inner_thread$|=inner_advanced_thread$";
    case MEANS_MUTEX:            return "mutex*lock|mutex*timedlock|mutex*clocklock|rw lock|lll_lock_wait|=omp_set_*lock|=GOMP_critical|=__kmpc_critical";
    case MEANS_CONDITION:        return "cond*wait|cond*timedwait|cond*clockwait|condition*wait|condvar*wait";
    case MEANS_FUTURE:           return "future";
    case MEANS_OPENMP_TEAM:      return "=GOMP_parallel|=GOMP_barrier|=GOMP_loop_end|=__kmpc_fork_call|=__kmpc_barrier";
    case MEANS_TIMER:            return "=Timer.run$|=java.util.TimerThread|=java.util.concurrent.ScheduledThreadPoolExecutor";
    case MEANS_JAVA_LOCK:        return "object monitor*enter|=java.util.concurrent.locks.ReentrantLock.lock";
    case MEANS_JAVA_PARKING:     return "=os::PlatformEvent::park|=PlatformEvent::park|=Parker::park|=Unsafe_Park|"
                                        "=JavaThread::sleep|=JVM_Sleep";
    case MEANS_JAVA_SLEEP:       return "=JVM_Sleep";
    case MEANS_JAVA_LAUNCHER:    return "=CallJavaMainInNewThread$|=ContinueInNewThread";
    case MEANS_READ:             return "read$|pread$";
    case MEANS_FILE_LOCK:        return "flock|lockf|fcntl";
    case MEANS_GO_RUNTIME:       return "=runtime.|=runtime/|=internal/runtime/";
    case MEANS_GO_LIBRARY:       return "=archive/|=bufio.|=bytes.|=cmp.|=compress/|=container/|=context.|=crypto.|=crypto/|"
                                        "=database/sql|=debug/|=embed.|=encoding/|=errors.|=expvar.|=flag.|=fmt.|=go/|=hash/|"
                                        "=html.|=html/|=image.|=image/|=index/suffixarray|=internal/|=io.|=io/|=iter.|=log.|"
                                        "=log/|=maps.|=math.|=math/|=mime.|=mime/|=net.|=net/|=os.|=os/|=path.|=path/|"
                                        "=reflect.|=regexp.|=regexp/|=runtime.|=runtime/|=slices.|=sort.|=strconv.|=strings.|"
                                        "=sync.|=sync/|=syscall.|=testing.|=text/|=time.|=unicode.|=unicode/|=unique.|"
                                        "=vendor/|=weak.|=type:|=type..";
    case MEANS_GO_ROOT:          return "=runtime.goexit";
    case MEANS_GO_END:           return "=runtime.goexit1$";
    case MEANS_GO_MAIN:          return "=runtime.main$";
    case MEANS_GO_SEARCH:        return "=runtime.findRunnable$|=runtime.findrunnable$";
    case MEANS_GO_LEAVING:       return "=runtime.mcall$|=runtime.morestack$";
    case MEANS_GO_PREEMPTION:    return "=runtime.asyncPreempt$";
    case MEANS_GO_COLLECTOR:     return "=runtime.gcBgMarkWorker";
    case MEANS_GO_POLLER:        return "=runtime.netpoll$";
    case MEANS_GO_MONITOR:       return "=runtime.sysmon$";
    case MEANS_GO_RECEIVE:       return "=runtime.chanrecv$";
    case MEANS_GO_SLEEP:         return "=time.Sleep$";
    case MEANS_GO_NETWORK_WAIT:  return "=runtime.netpollblock$";
    case MEANS_GO_ACCEPT:        return "=internal/poll.*Accept$";
    case MEANS_GO_HANDOVER:      return "=runtime.chansend1$|=runtime.chanrecv1$|=runtime.chanrecv2$|=runtime.closechan$|"
                                        "=runtime.deferreturn$|=sync.*WaitGroup";
    case MEANS_TASK_SCHEDULER:   return "=runtime.|=runtime/|=internal/runtime/|epoll_wait|epoll_pwait";
    case MEANS_MPI_DAEMON:       return "=orte_daemon$";
    case MEANS_DISTRIBUTED:      return "!TCPStore|=c10d::|=gloo::|=_ZN4c10d|=_ZN4gloo|^nccl|^rccl|/distributed_c10d.py";
    case MEANS_LANGUAGE_LIBRARY: return "=std::|=__gnu_cxx::|=core::|=alloc::|=<std::|=<core::|=<alloc::|=hashbrown::|=<hashbrown::|"
                                        "=__rust|=runtime.|=syscall.|=sync.|=time.|=os.|=internal/|=java.|=jdk.|=sun.|"
                                        "=numba::|=cpython::|=NRT_";
    case MEANS_WARP_LAUNCH:      return "=invoke$|=invoke_cpu_blocks$";

    case MEANS_TORCH_COMPILER:   return TORCH_COMPILER;
    case MEANS_JAX_COMPILER:     return JAX_COMPILER;
    case MEANS_TRITON_COMPILER:  return TRITON_COMPILER;
    case MEANS_NUMBA_COMPILER:   return NUMBA_COMPILER;
    case MEANS_WARP_COMPILER:    return WARP_COMPILER;
    case MEANS_NVRTC_COMPILER:   return NVRTC_COMPILER;
    case MEANS_EARLY_STAGE:      return "=transform_code_object$|=trace_to_jaxpr$|=trace_to_jaxpr_dynamic$|"
                                        "=lower_sharding_computation$|=ast_to_ttir$|=type_inference_stage$|"
                                        "=ModuleBuilder.|=ModuleHasher.";
    case MEANS_LATE_STAGE:       return "=CheckFunctionManager.__init__$|=compile_or_get_cached$|make_llir$|"
                                        "=BaseNativeLowering.run_pass$|=build_cpu$|=build_cuda$|"
                                        NVRTC_COMPILER;

    case MEANS_SYSTEM_LIBRARY:   return "=libc%|=libc.musl|=ld%|=ld-*.so|=libpthread%|=libdl%|=librt%|=libstdc++%|"
                                        "=libc++%|=libc++abi%|=libgcc_s%|=libgfortran%|=libomptarget|=libzprof|"
                                        "=libffi%|=libevent%|=libevent_core%|=libevent_extra%|=libevent_pthreads%|"
                                        "=[vdso]|=libpython2|=libpython3|=python2|=python3";
    case MEANS_OPENMP:           return "=libgomp%|=libomp%|=libomp5%|=libiomp5%";
    case MEANS_OPENBLAS:         return "=libopenblas|=libopenblasp|=libscipy_openblas";
    case MEANS_CUDA_DRIVER:      return "=libcuda%";
    case MEANS_CUDA_CORE:        return "=libcuda%|=libcudart%|=libcupti%";
    case MEANS_CUDA_TOOLKIT:     return "=libcublas|=libcudnn|=libcufft|=libcufftw|=libcurand%|=libcusolver|"
                                        "=libcusparse|=libnccl.|=libnccl-";
    case MEANS_FRAMEWORK:        return "=python|=libpython|=libffi%|=libtorch|=libc10";
    case MEANS_TORCH_LIBRARY:    return "=libtorch";
    case MEANS_LLVM:             return "=libllvmlite|=libLLVM|=warp-clang";
    case MEANS_V8_SCRIPT:        return "=JS:|=LazyCompile:|=Function:|=Script:|=Eval:";
    case MEANS_V8_OWN_CODE:      return "=Builtin:|=BytecodeHandler:|=Stub:|=RegExp:";
    case MEANS_V8_INTERPRETER:   return "=Builtins_InterpreterEntryTrampoline$";
    case MEANS_LIBUV_WAIT:       return "=uv__io_poll$";
    case MEANS_NODE_LIBRARY:     return "=node:|/node_modules/";
    case MEANS_JAVA:             return "=libjvm%";
    case MEANS_NODE:             return "=node$|=nodejs$|=libnode%";

    case MEANS_NETWORK:          return "=socket.py$|=ssl.py$";
    case MEANS_WORKER_MAIN:      return "=spawn.py$|=forkserver.py$|=resource_tracker.py$|main$";
    case MEANS_WORKERS_LOADER:   return "multi processing data loader iter";
    case MEANS_QUEUE_GET:        return "=queue.py$|=queues.py$|get$";
    case MEANS_SIMPLE_QUEUE:     return "=_queue_SimpleQueue_get|=_queue.cpython";
    case MEANS_QUEUE_PUT:        return "put$";
    case MEANS_RESOURCE_TRACKER: return "=resource_tracker.py$";

    case MEANS_LOOP_ROUND:       return "=_run_once$|=BaseEventLoop._run_once$";
    case MEANS_LOOP_CALLBACK:    return "=_run$|=Handle._run$";
    case MEANS_SLEEP:            return "=sleep$";
    case MEANS_ACQUIRE:          return "acquire$";
    case MEANS_ACCEPT:           return "serve_forever$|sock_accept$|accept_connection$|=Server.wait_closed$|"
                                        "=wait_closed$";
    case MEANS_SOCKET_READ:      return "sock_recv|sock_recvfrom";
    case MEANS_STREAM_READ:      return "wait_for_data$";
    case MEANS_THREAD_FUTURE:    return "=_call_check_cancel$";
    case MEANS_GATHERING:        return "=_GatheringFuture$";
    case MEANS_SELECTOR:         return "=selectors.py$";
    case MEANS_TASK_MODULE:      return "=tasks.py$|=taskgroups.py$|=locks.py$|=queues.py$";
    case MEANS_STREAM:           return "=StreamReader$|=StreamWriter$";
    case MEANS_SOCKET_TRANSPORT: return "=_SelectorSocketTransport$";
    case MEANS_SECURE_TRANSPORT: return "=_SSLProtocolTransport$";
    case MEANS_GEVENT_WAITER:    return "Waiter$";
    case MEANS_GEVENT_LOCK:      return "Semaphore$|=LockType$|=RLock$|=_RLock$";
    case MEANS_GEVENT_QUEUE:     return "Queue$";

    case MEANS_PYTHON_LIBRARY:   return "/site-packages/|/dist-packages/|/lib/python3|/lib64/python3|/torchinductor_|"
                                        "=<frozen~|=<eval_with_key>";
    case MEANS_PYTHON_STANDARD:  return "/lib-dynload/|!/site-packages/|!/dist-packages/|/lib/python3.|"
                                        "/lib64/python3.|=<frozen~";
    case MEANS_SYSTEM_HEADER:    return "=/usr/include/";
    case MEANS_INSTALLED:        return "=/usr/lib|=/usr/lib64|=/usr/libexec|=/usr/bin|=/usr/sbin|=/lib|=/lib64|=/bin|=/sbin|"
                                        "=/usr/local/include|=/usr/local/go|/site-packages/|/dist-packages/|=/rustc/|"
                                        "=library/core/src/|=library/alloc/src/|=library/std/src/|"
                                        "=/rust/deps/|/.cargo/registry/|/pkg/mod/";
    case MEANS_WARP:             return "/warp/context.py$|/warp/_src/context.py$";
    case MEANS_GEVENT_SERVER:    return "/gevent/baseserver.py$";
    case MEANS_GEVENT_HUB:       return "/gevent/hub.py$";
    case MEANS_GO_ASSEMBLY:      return "=runtime/|/src/runtime/|internal/bytealg/|crypto/*_amd64.s$|crypto/*_arm64.s$";
    case MEANS_LIBRARY_FOLDER:   return "/lib/|/lib64/";
    case MEANS_CUDA_HEADER:      return "/cuda_runtime.h$|/cuda_runtime_api.h$|.cudafe1.stub.c$|/include/crt/|"
                                        "/include/cccl/|/include/thrust/|/include/cub/";
    }
    // clang-format on
    return "";
}

/* Not <ctype.h>, which follows the host's locale. Letters beyond ASCII count as small. */
static enum character { PUNCTUATION, DIGIT, CAPITAL, SMALL } class_of(char character)
{
    if ((character >= 'a' && character <= 'z') || character & 0x80)
        return SMALL;
    if (character >= 'A' && character <= 'Z')
        return CAPITAL;
    return character >= '0' && character <= '9' ? DIGIT : PUNCTUATION;
}

static bool is_between_words(const char *name, const char *at)
{
    enum character before = at == name ? PUNCTUATION : class_of(at[-1]), after = class_of(*at);
    if (before == CAPITAL && after >= CAPITAL)
        return after == CAPITAL && class_of(at[1]) == SMALL; /* as in "NCCLKernel" */
    return before != after || after == PUNCTUATION;
}

static char capital_of(char character)
{
    return character >= 'a' && character <= 'z' ? (char)(character - 'a' + 'A') : character;
}

static bool fits_later(const char *pattern, const char *name, const char *at);

static bool fits_at(const char *pattern, const char *name, const char *at, bool is_exact)
{
    for (; *pattern && *pattern != '|'; pattern++) {
        char wanted = *pattern == '~' ? ' ' : *pattern;
        if (*pattern == ' ')
            at += strspn(at, " _-./:");
        else if (wanted == '*')
            return is_between_words(name, at) && fits_later(pattern + 1, name, at);
        else if (wanted == '$')
            return !*at;
        else if (wanted == '@')
            return class_of(*at) == CAPITAL;
        else if (wanted == '%')
            return (*at == '-' || *at == '.') && !strncmp(at + strspn(at, "-.0123456789abcdef") - 1, ".so", 3);
        else if (*at == wanted || (!is_exact && *at == capital_of(wanted)))
            at++;
        else
            return false;
    }
    return is_between_words(name, at);
}

/* The C library finds the places worth trying. A path has many slashes, so more of a folder's name is looked for. */
static bool fits_later(const char *pattern, const char *name, const char *at)
{
    bool is_folder = *pattern == '/';
    char first = *pattern == '~' ? ' ' : *pattern, start[4] = {first, capital_of(first)};
    if (is_folder)
        memcpy(start, pattern, sizeof start - 1);
    for (; (at = is_folder ? strstr(at, start) : strpbrk(at, start)); at++) {
        if (is_between_words(name, at) && fits_at(pattern, name, at, false))
            return true;
    }
    return false;
}

bool name_means(const char *name, enum name_meaning meaning)
{
    if (!name)
        return false;
    const char *start = strncmp(name, "void ", strlen("void ")) ? name : name + strlen("void ");
    for (const char *pattern = patterns_of(meaning);; pattern++) {
        bool denies = *pattern == '!';
        pattern += denies;
        bool is_at_start = *pattern == '^' || *pattern == '=';
        if (is_at_start ? fits_at(pattern + 1, name, start, *pattern == '=') : fits_later(pattern, name, name))
            return !denies;
        if (!(pattern = strchr(pattern, '|')))
            return false;
    }
}

uint32_t name_meanings(const char *name, uint32_t wanted)
{
    uint32_t found = 0;
    for (; wanted; wanted &= wanted - 1)
        found |= (uint32_t)name_means(name, __builtin_ctz(wanted)) << __builtin_ctz(wanted);
    return found;
}
