//! The names that a function may keep in an object and its header.

/// The keywords of C23 and C++23, what compilers define, and what a program or a kernel's entry has already.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await \
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do \
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable \
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast \
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this \
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile \
    while xor xor_eq linux unix std main optgym_run_kernel";

/// Whether C and C++ can declare it, and it would not take the place of something in the C library.
pub(super) fn is_free(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && !name.ends_with("_t")
        && !RESERVED.split(' ').any(|word| word == name)
        && !is_in_c_library(name)
}

/// A search of libm goes on to libc, which it depends on.
fn is_in_c_library(name: &str) -> bool {
    // SAFETY: libm has no initialiser that could harm this process, and the address that is found is never used.
    unsafe {
        libloading::Library::new("libm.so.6")
            .is_ok_and(|library| library.get::<*const ()>(name.as_bytes()).is_ok())
    }
}
