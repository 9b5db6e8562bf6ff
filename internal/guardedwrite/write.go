package guardedwrite

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// maxAttempts is how often a write is validated before we give up on an object that keeps changing.
const maxAttempts = 8

// errChanged says that an object is no longer the one against which a write was validated.
var errChanged = errors.New("the object kept changing while the write was being validated; please try again")

// Writer makes guarded writes.
type Writer struct {
	Client    *upstream.Client
	NodeGuard guard.Node
	// Strip drops a node write's protected changes and writes the rest, instead of refusing the write.
	Strip bool
}

// Write is a request whose decision is GuardNode or Finalize.
type Write struct {
	Decision decision.Decision
	// Request is the request as it came. Its Accept header chooses the format of the response.
	Request upstream.Request
	// DecideAgain returns the decision that would be made now. It fails if the caller's credential no longer holds.
	DecideAgain func() (decision.Decision, error)
}

// Do returns the API server's response to the write, which the caller must close.
func (w *Writer) Do(ctx context.Context, write Write) (*http.Response, error) {
	// The library's retry.OnError would report a later timeout as errChanged, though the write may have been made.
	for range maxAttempts {
		response, err := w.makeAttempt(ctx, write)
		if !errors.Is(err, errChanged) {
			return response, err
		}
	}
	return nil, apierrors.NewConflict(write.Decision.GroupResource(), write.Decision.Name, errChanged)
}

func (w *Writer) makeAttempt(ctx context.Context, write Write) (*http.Response, error) {
	a := &attempt{client: w.Client, decided: write.Decision, decideAgain: write.DecideAgain, request: write.Request}
	if write.Decision.Action == decision.Finalize {
		return removeFinalizers(ctx, a)
	}
	node := &nodeWrite{attempt: a, guard: w.NodeGuard, strip: w.Strip}
	return node.run(ctx)
}
