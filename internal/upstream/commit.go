package upstream

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// attempts is how often a write is validated before we give up on an object that keeps changing.
const attempts = 8

// ErrChanged says that an object is no longer the one against which a write was validated.
var ErrChanged = errors.New("the object kept changing while the write was being validated; please try again")

// RetryOnChange repeats a write for as long as it fails with ErrChanged.
// The library's retry.OnError would report a later timeout as that error, though the write may have been made.
func RetryOnChange(resource schema.GroupResource, name string, write func() (*http.Response, error)) (*http.Response, error) {
	for range attempts {
		if response, err := write(); !errors.Is(err, ErrChanged) {
			return response, err
		}
	}
	return nil, apierrors.NewConflict(resource, name, ErrChanged)
}

// Commit is Do for a write that is tied to the validated object.
func (c *Client) Commit(ctx context.Context, write Request) (*http.Response, error) {
	response, err := c.Do(ctx, write)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// If the conflict is with the caller's own precondition, the next dry run reports it.
		return nil, ErrChanged
	}
	return response, err
}
