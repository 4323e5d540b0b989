// Pointers to member functions that have the same body still compare unequal.
#include "corners.h"
struct Button {
    using Slot = unsigned (Button::*)(unsigned);
    unsigned press(unsigned), release(unsigned), hover(unsigned);
    static int index_of(Slot slot);
};

#ifdef DRIVER
int main(int, char **argv) {
    unsigned n = start(argv);
    Button button;
    Button::Slot slots[] = {&Button::press, &Button::release, &Button::hover};
    for (int i = 0; i < 3; i++) {
        CHECK(note((button.*slots[i])(n)) == stirred(n));
        CHECK_RARE(Button::index_of(slots[i]) == i);
    }
    return finish();
}
#else
#define DEFINE(name) \
    unsigned Button::name(unsigned x) { \
        return STIR(x); \
    }
DEFINE(press)
DEFINE(release)
DEFINE(hover)

int Button::index_of(Slot slot) {
    static Slot volatile known[] = {&Button::press, &Button::release, &Button::hover};
    for (int i = 0; i < 3; i++)
        if (known[i] == slot)
            return i;
    return -1;
}
#endif
