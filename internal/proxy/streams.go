package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/views"
)

var (
	// errNoLongerWhole resets a watch, so that its client lists again and drops what it may no longer see.
	errNoLongerWhole = errors.New("the caller no longer sees all of this kind")
	errNamespaceLost = errors.New("the caller has lost this namespace")
)

// forwardWhole forwards a list or watch of a caller who sees all of a kind, but would otherwise see a part.
// Going from one to the other changes their view like any other change.
func (p *proxy) forwardWhole(w http.ResponseWriter, x *exchange) error {
	query := x.URL.Query()
	resumes := x.isWatch() && query.Get("sendInitialEvents") != "true"
	if !p.Views.AdmitWhole(x.caller, x.attributes(), resumes, query.Get("resourceVersion")) {
		return apierrors.NewResourceExpired("what you may see of this kind may have changed since that resource version. List again")
	}
	if !x.isWatch() {
		return p.forward(w, x)
	}
	redecide := p.redecider(x)
	return p.forwardWhile(w, x, func(ctx context.Context) error {
		// A client that waits here could be served by another replica.
		ctx, cancel := context.WithTimeout(ctx, 2*views.RecheckPeriod)
		defer cancel()
		if decision, _ := redecide(ctx); !decision.Whole {
			return cmp.Or(ctx.Err(), errNoLongerWhole)
		}
		return nil
	})
}

// forwardStream ends a watch, a log or a session when its caller loses the namespace.
func (p *proxy) forwardStream(w http.ResponseWriter, x *exchange) error {
	stream, caller := filters.NewStream(x.caller, x.attributes()), x.caller
	if stream == nil {
		return p.forward(w, x)
	}
	return p.forwardWhile(w, x, func(ctx context.Context) error {
		// A replica that is cut off forwards new streams too, so ending this one would gain nothing.
		if snapshot, err := p.Store.Snapshot(); err == nil && snapshot != caller.Snapshot {
			caller = caller.At(snapshot)
		}
		if keeps, err := p.Decider.Keeps(ctx, caller, stream); !keeps {
			return cmp.Or(err, errNamespaceLost)
		}
		return nil
	})
}

// forwardWhile forwards a stream until a check fails. Nothing passes to the client while a check is due.
func (p *proxy) forwardWhile(w http.ResponseWriter, x *exchange, check func(context.Context) error) error {
	ctx, end := context.WithCancelCause(x.Context())
	defer end(nil)
	g := &gate{store: p.Store, check: func() error {
		if err := check(ctx); err != nil {
			end(err)
		}
		return ctx.Err()
	}}
	x.Request = x.WithContext(ctx)
	x.amend = func(response *http.Response) error {
		// A refusal is the API server's to give.
		if response.StatusCode < http.StatusMultipleChoices {
			response.Body = gated{response.Body, g}
			go wait.UntilWithContext(ctx, func(context.Context) { _ = g.pass() }, views.RecheckPeriod)
		}
		return nil
	}
	return p.forward(w, x)
}

// gate repeats a check whenever tenancy has changed or the last check is old.
type gate struct {
	store *tenancy.Store
	check func() error

	mu      sync.Mutex
	changed <-chan struct{}
	checked time.Time
	err     error
}

func (g *gate) pass() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil && (g.changed != g.store.Changed() || time.Since(g.checked) >= views.RecheckPeriod) {
		g.changed, g.checked = g.store.Changed(), time.Now()
		g.err = g.check()
	}
	return g.err
}

// gated is the API server's side of a stream. That of an upgraded one can be written to as well.
type gated struct {
	io.ReadCloser
	gate *gate
}

func (g gated) Read(buffer []byte) (int, error) {
	n, err := g.ReadCloser.Read(buffer)
	if n > 0 {
		if err := g.gate.pass(); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (g gated) Write(data []byte) (int, error) {
	if writer, ok := g.ReadCloser.(io.Writer); ok {
		return writer.Write(data)
	}
	return 0, errors.ErrUnsupported
}

func (g gated) CloseWrite() error {
	if closer, ok := g.ReadCloser.(interface{ CloseWrite() error }); ok {
		return closer.CloseWrite()
	}
	return errors.ErrUnsupported
}
