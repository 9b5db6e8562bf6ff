package watch

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"time"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/recheck"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// closeSpread keeps the clients of a replica that shuts down from all reaching the next replica at once.
const closeSpread = 2 * time.Second

// follow delivers events until the watch ends.
func (w *filteredWatch) follow(ctx context.Context) error {
	if err := w.subscribe(ctx); err != nil {
		return err
	}
	ticker := time.NewTicker(recheck.Period)
	defer ticker.Stop()
	draining := w.config.Draining
	for {
		if err := w.deliverWaiting(ctx); err != nil {
			if w.closing && errors.Is(err, io.EOF) && w.writer.flush() == nil {
				spreadClose()
			}
			return err
		}
		select {
		case <-ctx.Done():
		case <-w.subscription.wake:
		case <-ticker.C:
			w.schedule.MakeDue()
			// Moving to an older cache lets the one that was opened for a late client close.
			if older := w.caches.rejoinOlder(w.subscription, w.version); older != nil {
				w.setSubscription(older)
			}
		case <-draining:
			draining = nil
			if !w.query.Options.AllowWatchBookmarks {
				spreadClose()
				return nil
			}
			w.closing = true
			if err := w.subscribe(ctx); err != nil {
				return err
			}
		}
	}
}

func spreadClose() { time.Sleep(rand.N(closeSpread)) } //nolint:gosec // Jitter.

// deliverWaiting delivers the events that are queued, each under a current decision, and then flushes them.
func (w *filteredWatch) deliverWaiting(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := w.recheck(ctx); err != nil {
			return err
		}
		event, reached, err := w.subscription.next()
		switch {
		case event != nil:
			err = w.deliver(ctx, *event)
			if errors.Is(err, errScopeOutdated) {
				// The version has not moved, so the event is read again, under the next decision.
				w.schedule.MakeDue()
				err = w.subscribe(ctx)
			}
		case errors.Is(err, errBehind) || errors.Is(err, errCacheTimedOut) || w.subscription.failedForAnother(err):
			err = w.subscribe(ctx)
		case err == nil:
			w.version = max(w.version, reached)
			return w.writer.flush()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// subscribe asks for the events of the scope after the client's version. It replaces any earlier subscription.
func (w *filteredWatch) subscribe(ctx context.Context) error {
	next, err := w.caches.subscribe(ctx, w.source(), w.version)
	if err != nil {
		return err
	}
	w.setSubscription(next)
	return w.writer.start(next.cache.encoding)
}

// source describes the events that the watch needs. For several namespaces it takes the events of the whole cluster,
// which are in order, as those of a watch for each namespace would not be.
func (w *filteredWatch) source() source {
	s := source{
		request: upstream.Request{Query: url.Values{}, Grant: w.query.Grant()}, shared: w.shared, closing: w.closing,
	}
	switch scope := w.scope.(type) {
	case decision.SelectionScope:
		s.request.Path = upstream.Path(w.query.Resource, scope.Namespace)
		s.emptyPath = s.request.Path
		s.namespaces = []string{scope.Namespace}
	case decision.NamespaceScope:
		s.request.Path = upstream.Path(w.query.Resource, "")
		s.emptyPath = upstream.Path(w.query.Resource, upstream.NoNamespace)
		s.namespaces = scope.Namespaces
	}
	if !w.shared {
		s.request.Query, _ = w.query.Selectors(w.scope)
		w.caller.NoteUnshared()
	}
	s.accept = w.query.Format.Ask(false, s.request.Query)
	return s
}

func (w *filteredWatch) setSubscription(next *subscription) {
	if w.subscription != nil {
		w.subscription.stop()
	}
	w.subscription = next
}
