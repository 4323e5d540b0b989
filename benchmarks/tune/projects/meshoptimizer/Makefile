SOURCES = driver.cpp $(patsubst %,vendor/%.cpp,allocator indexanalyzer indexcodec indexgenerator \
	overdrawoptimizer simplifier stripifier vcacheoptimizer vertexcodec vfetchoptimizer)
CPPFLAGS = -DNDEBUG -DMESHOPTIMIZER_NO_SIMD
CXXFLAGS = -fno-exceptions -fno-rtti
LINK = $(CXX)

include support/rules.mk
