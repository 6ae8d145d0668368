# Compiles the GemAtlas plug-in against a built Accel-Sim 1.x:
#
#   make ACCEL_SIM=~/accel-sim-framework CUDA_INSTALL_PATH=/usr/local/cuda CXX=g++
#
# Use the CUDA headers and the compiler that the simulator was built with.

CUDA_INSTALL_PATH ?= /usr/local/cuda
export ACCEL_SIM CUDA_INSTALL_PATH

gematlas-plugin.so: .plugin-inputs
	@. plugin/find_simulator.sh; \
	[ -f "$$CUDA_INSTALL_PATH/include/vector_types.h" ] || \
	  fail "Found no CUDA headers in $$CUDA_INSTALL_PATH. Set CUDA_INSTALL_PATH as for the simulator's build."; \
	version=$${library##*/cuda-}; \
	echo "Compiling the plug-in against $$library" >&2; \
	$(CXX) -std=c++17 @COMPILER_FLAGS@ -DCUDART_VERSION=$${version%%/*} \
	  -isystem "$$sources/src" -isystem "$$sources/libcuda" -isystem "$$CUDA_INSTALL_PATH/include" \
	  plugin/plugin.cc -ldl -o $@

# A plug-in fits only the build that it was compiled against, so this file changes with that build.
.plugin-inputs: FORCE
	@. plugin/find_simulator.sh; \
	inputs=$$(cksum "$$library/libcudart.so" plugin/*); \
	[ -f $@ ] && [ "$$inputs" = "$$(cat $@)" ] || { rm -f gematlas-plugin.so; printf '%s\n' "$$inputs" >$@; }

clean:
	rm -f gematlas-plugin.so .plugin-inputs

.PHONY: clean FORCE
.DELETE_ON_ERROR:
