package filters

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/history"
	"github.com/tenantgate/tenantgate/internal/recheck"
	"github.com/tenantgate/tenantgate/tenancy"
)

var (
	// errNoLongerUnfiltered resets a watch, so that its client lists again and drops what it may no longer see.
	errNoLongerUnfiltered = apierrors.NewResourceExpired("the caller no longer sees all of this resource")
	errNamespaceLost      = errors.New("the caller has lost this namespace")
)

// WithStreamRechecks ends a forwarded watch, log or session when its caller loses the right to it.
// The API server authorizes such a request only once.
func WithStreamRechecks(
	next http.Handler, store tenancy.Source, decider decision.Decider, past *history.History,
) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided := decisionOf(r)
		var check streamCheck
		switch {
		case !isForwarded(decided) || decided.Access == nil:
		case decided.Unfiltered && decided.Verb != "get":
			// Going from all of a resource to a part, or back, changes what a client holds like any other change.
			if err := past.AdmitUnfiltered(r.Context(), *decided, r.URL.Query()); err != nil {
				return err
			}
			if decided.Verb == "watch" {
				check = stillUnfiltered(r, recheck.NewRead(decider, store, *decided))
			}
		case infoOf(r).isStream():
			if stream := recheck.NewStream(decider.Authorizer, store, decided.Access, decided.Request); stream != nil {
				check = stillAllowed(r, stream)
			}
		}
		if check == nil {
			next.ServeHTTP(w, r)
		} else {
			forwardWhile(w, r, next, recheck.NewSchedule(store), check)
		}
		return nil
	})
}

// streamCheck fails once a stream must end.
type streamCheck func(context.Context) error

func stillUnfiltered(r *http.Request, rights *recheck.Read) streamCheck {
	_, credential := callerOf(r)
	return func(ctx context.Context) error {
		// A client that waits here could be served by another replica.
		ctx, cancel := context.WithTimeout(ctx, 2*recheck.Period)
		defer cancel()
		decided, _ := rights.Redecide(ctx)
		if !decided.Unfiltered || credential.Recheck(ctx) != nil {
			return cmp.Or[error](ctx.Err(), errNoLongerUnfiltered)
		}
		return nil
	}
}

func stillAllowed(r *http.Request, stream *recheck.Stream) streamCheck {
	return func(ctx context.Context) error {
		if allowed, err := stream.Allowed(ctx); !allowed {
			return cmp.Or(err, forbidden(r, errNamespaceLost))
		}
		return nil
	}
}

// forwardWhile forwards a stream until a check fails. Nothing passes to the client while a check is due.
func forwardWhile(
	w http.ResponseWriter, r *http.Request, next http.Handler, schedule *recheck.Schedule, check streamCheck,
) {
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	g := &gate{schedule: schedule, check: func() error {
		if err := check(ctx); err != nil && ctx.Err() == nil {
			entryOf(r).ended(err)
			end(err)
		}
		return ctx.Err()
	}}
	next.ServeHTTP(w, modifyResponse(r.WithContext(ctx), func(response *http.Response) error {
		// A refusal is the API server's to give.
		if response.StatusCode < http.StatusMultipleChoices {
			response.Body = gated{response.Body, g}
			go wait.UntilWithContext(ctx, func(context.Context) { _ = g.pass() }, recheck.Period)
		}
		return nil
	}))
}
