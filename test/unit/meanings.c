#include "test/unit/unit.h"

#include "core/meanings.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void check(enum name_meaning meaning, const char *const *friends, const char *const *false_friends)
{
    for (; *friends; friends++) {
        if (!name_means(*friends, meaning))
            fail_msg("'%s' lacks meaning %d", *friends, meaning);
    }
    for (; *false_friends; false_friends++) {
        if (name_means(*false_friends, meaning))
            fail_msg("'%s' has meaning %d", *false_friends, meaning);
    }
}

UNIT_TEST(zones_and_functions_go_by_whole_words)
{
    check(MEANS_INPUT,
          NAMES("DataLoader", "dataloader", "DATA_LOADER", "_MultiProcessingDataLoaderIter.__next__", "load_batch",
                "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", "nextBatch", "load batch 12",
                "loadbatch", "GPULoadBatch2", "train/data-loading", "IteratorGetNextOp", "offload then load batch"),
          NAMES("offload_batch", "compute target batch", "upload batch", "forget_batch", "load_batcher", "éload batch",
                "metadata_loader", "MetaDataLoader", "get_batch_size", "loadBatchNorm", "get(Batch)", "load", ""));
    check(MEANS_WAIT,
          NAMES("wait", "Waiting for workers", "await_reply", "cudaStreamSynchronize", "block_until_ready", "Join",
                "BlockHostUntilReady", "join workers", "Lock.acquire", "aten::_local_scalar_dense", "GOMP_taskwait",
                "<built-in method acquire of _thread.lock object at 0x#>", "_ZN11kmp_flag_64ILb0ELb1EE4waitEP8kmp"),
          NAMES("Kuwait", "waiter", "waitlist", "put_nowait", "NoWait", "SynchronizedBatchNorm", "unblock_until",
                "asynchronize", "hash join", "join_tables", "joint", "idle_animation", "acquire_image"));
    check(MEANS_COMMUNICATION, NAMES("MPI_Allreduce", "PMPI_Recv", "gloo:all_reduce"),
          NAMES("MPI_Init_thread", "PMPI_Finalize", "MPI_File_write", "MPI_Wtime", "mpi_setup", "igloo:build"));
    check(MEANS_MPI_WAIT, NAMES("MPI_Waitall", "MPI_Test", "MPI_Improbe", "MPI_Win_fence"), NAMES("MPI_Barrier"));
    check(MEANS_MPI_MESSAGE, NAMES("MPI_Issend", "MPI_Sendrecv_replace", "MPI_Get"), NAMES("MPI_Gather"));
    check(MEANS_ALL_GATHER, NAMES("ncclAllGather", "_allgather_base", "MPI_Allgatherv"), NAMES("small_gather"));
    check(MEANS_BROADCAST, NAMES("ncclBcast", "broadcast_"), NAMES("cast", "forecast"));
    check(MEANS_OPERATOR, NAMES("aten::mm", "c10d::allreduce_"), NAMES("flatten::run", "my aten::mm"));
    check(MEANS_LIKE_OPERATOR, NAMES("my ops::f", "nccl:all_reduce", "MulBackward0"),
          NAMES("step: 3", "backward", "Backward pass", "Backwardness"));
}

UNIT_TEST(kernels_and_native_functions)
{
    check(MEANS_NCCL_KERNEL,
          NAMES("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "rcclGenericKernel",
                "mscclKernel_Sum_float_LL", "void ncclKernel_SendRecv<1>(ncclWork*)", "NCCLKernel", "rccl_main_kernel"),
          NAMES("occlusion_cull", "occlusionKernel", "cccl::reduce_kernel", "void pack<ncclComm>(KernelArgs)", "nccl"));
    check(MEANS_LIKE_CUDA_CALL, NAMES("cudaGetDevice", "__cudaPopCallConfiguration", "__cudart512"),
          NAMES("cuda_helper", "CudaMalloc", "CUDAGraph", "cudafy", "cuda"));
    check(MEANS_CUDA_SYNC, NAMES("cuCtxSynchronize", "cudaStreamSynchronize_ptsz"), NAMES("cubeSynchronize"));
    check(MEANS_BLOCKING_COPY, NAMES("cuMemcpyDtoH_v2", "cudaMemcpy2D"), NAMES("cudaMemcpy2DAsync", "cudaMemset"));
    check(MEANS_MUTEX, NAMES("__pthread_mutex_lock", "_ZN4absl5Mutex4LockEv", "pthread_rwlock_rdlock"),
          NAMES("pthread_mutex_unlock", "mutex_block"));
    check(MEANS_CONDITION, NAMES("pthread_cond_timedwait", "_ZNSt18condition_variable4waitE"), NAMES("second_wait"));
    check(MEANS_READ, NAMES("read", "__libc_read"), NAMES("start_thread", "read_file"));
}

UNIT_TEST(compiling_is_not_running_what_was_compiled)
{
    check(MEANS_COMPILING,
          NAMES("ConvertFrame.__call__", "compile_inner", "backend_compile_and_load", "JITFunction._do_compile",
                "AotAutograd.__call__.<locals>.wrap_bw_compiler.<locals>._wrapped_bw_compiler", "Module._compile",
                "_FunctionCompiler.compile", "compile_extra", "CUDABackend.make_cubin", "wp_cuda_compile_program",
                "nvrtcCompileProgram"),
          NAMES("compile", "_compile", "compile_wrapper", "Module._compiled_call_impl", "CompiledFxGraph.__call__",
                "aot_module_simplified.<locals>.forward", "aot_stage2_compile.<locals>.run", "JITFunction.run",
                "trace_to_jaxpr_nounits", "ExecuteReplicated.__call__", "Module.load", "compile_fx_list", "nvrtcGetPTX",
                "compile_shader", "Dispatcher.compile"));
}

UNIT_TEST(modules_and_files)
{
    check(MEANS_OPENMP, NAMES("libgomp.so.1", "libgomp-a34b3233.so.1", "libomp.so.5", "libiomp5.so"),
          NAMES("libompl.so", "libompi.so", "libgompertz.so", "libomp_tools.so", "libomp-tools.so", "libomp"));
    check(MEANS_SYSTEM_LIBRARY,
          NAMES("libc.so.6", "libc-2.28.so", "ld-linux-x86-64.so.2", "libstdc++.so.6.0.33", "libevent_core-2.1.so.7",
                "libpython3.13t.so.1.0", "python3.12", "[vdso]", "libgfortran-040039e1-0352e75f.so.5.0.0"),
          NAMES("libeventual.so", "libevent_bus.so", "libc10.so", "libcab.so", "libc-client.so", "libffix.so",
                "librtree.so", "libpythonic.so", "ld-solver"));
    check(MEANS_OPENBLAS, NAMES("libopenblas.so.0", "libopenblasp-r0.3.21.so", "libscipy_openblas64_-32a4b2a6.so"),
          NAMES("libblas.so.3"));
    check(MEANS_CUDA_CORE, NAMES("libcuda.so.1", "libcudart-1a2b3c4d.so.12", "libcupti.so.2025.1.1"),
          NAMES("libcuda_kernels.so", "libcudarts.so", "libcublas.so.12"));
    check(MEANS_CUDA_TOOLKIT, NAMES("libcublasLt.so.12", "libcudnn_ops.so.9", "libnccl.so.2"), NAMES("libcublast.so"));
    check(MEANS_PYTHON_LIBRARY,
          NAMES("/v/lib/python3.12/site-packages/torch/optim.py", "/opt/dist-packages/a.py", "<frozen runpy>",
                "/usr/lib64/python3.9/queue.py", "/tmp/torchinductor_me/c.py", "<eval_with_key>.3"),
          NAMES("/src/my-packages/a.py", "/src/zlib/python3/a.py", "/src/train.py", "<frozen_lake>", "/"));
    check(MEANS_PYTHON_STANDARD, NAMES("/usr/lib/python3.12/queue.py", "/opt/py/lib-dynload/_json.so"),
          NAMES("/usr/lib/python3.12/site-packages/a.py", "/library/python3.12/a.py"));
}

UNIT_TEST(flags_are_those_that_were_asked_for)
{
    assert_int_equal(name_meanings("MPI_Barrier", MEANING(INPUT) | MEANING(MPI) | MEANINGS_COLLECTIVE),
                     MEANING(MPI) | MEANING(BARRIER));
    assert_int_equal(name_meanings("MPI_Waitall", MEANINGS_COLLECTIVE), 0);
    assert_int_equal(name_meanings(NULL, UINT32_MAX), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zones_and_functions_go_by_whole_words),      cmocka_unit_test(kernels_and_native_functions),
        cmocka_unit_test(compiling_is_not_running_what_was_compiled), cmocka_unit_test(modules_and_files),
        cmocka_unit_test(flags_are_those_that_were_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
