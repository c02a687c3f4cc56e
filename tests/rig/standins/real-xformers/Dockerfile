# A ci image in which Debian's real CPU torch poses as a HIP build, and ninja builds only one unit.
ARG IMAGE=scratch
FROM $IMAGE
# The stage that compiles comes before the guard.
RUN rocm-guard off
RUN apt-install python3-torch libtorch-dev python3-dev python3-numpy python3-pip python3-setuptools python3-wheel pybind11-dev
RUN torch=$(/usr/bin/python3 -c 'import torch; print(torch.__path__[0])') \
 && echo 'hip = "6.4.43484"' >> "$torch/version.py" \
 && sed -i 's/^ROCM_HOME = .*/ROCM_HOME = "\/opt\/rocm"/' "$torch/utils/cpp_extension.py"
COPY --chmod=755 ninja /stand-in/
RUN ln -s /usr/bin/python3 /stand-in/python && ln -s /usr/bin/pip /compile-jobs /stand-in/
# This torch is newer than the one that the sdist was made for, and its headers need C++20.
# The other flags keep this clang's optimiser to minutes.
ENV PATH=/stand-in:$PATH \
    HIPCC_COMPILE_FLAGS_APPEND="-std=c++20 -DNDEBUG -O1 -mllvm -amdgpu-early-inline-all=false"
