"""Builds the extensions. Everything else is in pyproject.toml."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("src/kwfast/_ext")
LAST_FLAGS = os.environ.get("KWFAST_CFLAGS", "").split()  # unlike CFLAGS, these override ours

# (compiler flags, linker flags) for GCC and LLVM, then for Apple's clang with libomp on CPPFLAGS and LDFLAGS.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return _OPENMP && omp_pause_resource_all(omp_pause_soft); }\n"

# MinGW's GCC spills AVX registers to a stack that it has not aligned, so the assembler turns aligned moves into plain
# ones. Static linking leaves no DLL to ship.
MINGW_FLAGS = (["-Wa,-muse-unaligned-vector-move", "-include", "mingw.h"], ["-static"])


class BuildKernels(build_ext):
    """Uses OpenMP where the compiler has it, unless KWFAST_OPENMP is 0."""

    def finalize_options(self):
        super().finalize_options()
        if self.plat_name.startswith("win"):
            self.compiler = "mingw32"  # Microsoft's compiler lacks GCC's vector extensions

    def build_extensions(self):
        compiling, linking = self.openmp_flags()
        if self.compiler.compiler_type == "mingw32":
            compiling, linking = compiling + MINGW_FLAGS[0], linking + MINGW_FLAGS[1]
        for extension in self.extensions:
            extension.extra_compile_args += compiling
            extension.extra_link_args += linking
        super().build_extensions()

    def openmp_flags(self):
        if os.environ.get("KWFAST_OPENMP") == "0":
            return [], []
        with TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(OPENMP_PROBE)
            for compiling, linking in OPENMP_FLAGS:
                try:
                    objects = self.compiler.compile([str(probe)], output_dir=folder, extra_postargs=compiling)
                    self.compiler.link_executable(
                        objects, "probe", folder, extra_postargs=[*os.environ.get("LDFLAGS", "").split(), *linking]
                    )
                except (CompileError, LinkError):
                    continue
                return compiling, linking
        self.warn("this compiler has no OpenMP, so each kernel call will run on one thread")
        return [], []


extensions = [
    Extension(
        f"kwfast._ext.{source.stem}",
        [source.as_posix()],
        include_dirs=[KERNELS.as_posix()],
        depends=[header.as_posix() for header in KERNELS.glob("*.h")],
        extra_compile_args=["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", *LAST_FLAGS],
    )
    for source in sorted(KERNELS.glob("*.pyx"))
]
directives = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", include_path=["src"], compiler_directives=directives),
    cmdclass={"build_ext": BuildKernels},
    include_package_data=False,  # or the wheel would hold the C and Cython sources that MANIFEST.in lists
)
