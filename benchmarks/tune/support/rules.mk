# A project sets SOURCES, and ARCHIVED for those that go through a static archive, and then includes this.
# CONFIG names a file that has the compiler, the target's flags and the artifact's name.
include $(CONFIG)

objects = $(patsubst %,build/%.o,$(basename $(1)))
SOURCES += $(SUPPORT)
CPPFLAGS += -Isupport -Ivendor
LINK ?= $(CC)

$(ARTIFACT): $(call objects,$(SOURCES)) $(if $(ARCHIVED),build/libvendor.a)
	$(LINK) $(FLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

build/libvendor.a: $(call objects,$(ARCHIVED))
	rm -f $@
	$(AR) rcs $@ $^

build/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(FLAGS) $(CFLAGS) -c $< -o $@

build/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(CPPFLAGS) $(FLAGS) $(CXXFLAGS) -c $< -o $@
