//! Statics that a forked child does not share with its parent.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::Owner;

/// A static that starts afresh in each process.
///
/// A fork copies locks as they are, but not the threads that hold them, so a child must never touch its
/// parent's value. It makes its own, and leaves the copy alone.
pub struct PerProcess<T: 'static> {
    current: AtomicPtr<(Owner, T)>,
    shared: PhantomData<&'static T>,
}

impl<T: Default> PerProcess<T> {
    /// It has no value until the first [`get`](Self::get).
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), shared: PhantomData }
    }

    /// This process's value.
    pub fn get(&self) -> &'static T {
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: the pointer is null or from `Box::into_raw` below, and is never freed or written through.
            if let Some((owner, value)) = unsafe { seen.as_ref() }
                && owner.is_this_process()
            {
                return value;
            }
            // A thread that loses this race leaks one empty value.
            let fresh = Box::into_raw(Box::new((Owner::this_process(), T::default())));
            let _ = self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}
