package access

// Handle holds a value for a public type that embeds it, and adds nothing to that type's API.
type Handle[T any] struct{ value *T }

func (h Handle[T]) open() *T { return h.value } //nolint:unused // Open calls it.

// NewHandle hides a value.
func NewHandle[T any](value *T) Handle[T] { return Handle[T]{value} }

// Open returns the value behind a public type.
func Open[T any](public interface{ open() *T }) *T { return public.open() }
