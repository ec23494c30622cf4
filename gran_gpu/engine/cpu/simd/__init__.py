"""The LLVM code generation behind the CPU kernels: SIMD vectors, and blocks of pairs held in registers."""
