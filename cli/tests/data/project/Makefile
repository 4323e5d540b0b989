CFLAGS = -Oz -Iinclude -DSCALE=100 -MMD

demo: src/main.cpp src/stats.o
	$(CXX) -Oz -Iinclude $^ -o $@

-include src/stats.d
