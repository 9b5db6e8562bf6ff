package views

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

const (
	// RecheckPeriod is the oldest that the decision behind a delivered event can be.
	RecheckPeriod = 500 * time.Millisecond
	// minWatchTime is the API server's: a watch with no timeout ends between this and twice this.
	minWatchTime = 30 * time.Minute
)

// watcher serves one watch. At all times, the client has been sent exactly its view at the revision `at`.
type watcher struct {
	*read
	out  *stream
	sub  *subscription
	at   revision
	view filters.View
	// joined is the revision that the subscription started from. A shared feed may be behind it.
	joined revision
	// held names what the client holds, where the API server's selector is wider than the view,
	// so that it cannot tell us when an object enters or leaves.
	held  sets.Set[string]
	gains gains

	decided time.Time
	changed <-chan struct{}
}

func (rd *read) watch(w http.ResponseWriter, r *http.Request) error {
	timeout := minWatchTime + rand.N(minWatchTime) //nolint:gosec // Jitter.
	if seconds := rd.options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		timeout = time.Duration(min(*seconds, 1<<31)) * time.Second
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	wr := &watcher{read: rd, view: rd.View, out: &stream{w: w, r: r, format: rd.format, hangUp: cancel}}
	defer wr.out.close()
	defer wr.unsubscribe()

	err := wr.start(ctx)
	if err == nil {
		err = wr.follow(ctx)
	}
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !wr.out.started() && !apierrors.IsResourceExpired(err) {
		return err
	}
	// Any other end is a plain close, after which a client resumes. The API server too sends 410 as an event.
	if isStatus && ctx.Err() == nil {
		wr.out.fail(status.Status())
		rd.Failed(status)
	}
	return nil
}

func (wr *watcher) start(ctx context.Context) error {
	asked, err := wr.askedRevision()
	if err != nil {
		return err
	}
	streamed := wr.options.SendInitialEvents != nil && *wr.options.SendInitialEvents
	if asked != 0 && !streamed {
		if wr.at = asked; !wr.history.mayResume(wr.Read, asked) {
			return apierrors.NewResourceExpired("what you may see of this kind may have changed since that resource version. List again")
		}
		if wr.trackHeld(); wr.held != nil {
			s := wr.newScan(wr.view, asked, wr.hold)
			s.format = wire.MetadataOnly()
			if err := s.run(ctx); err != nil {
				return err
			}
		}
		return wr.subscribe(ctx, false)
	}

	wr.trackHeld()
	s := wr.newScan(wr.view, 0, wr.hold)
	if streamed || wr.options.SendInitialEvents == nil {
		s.visit = func(shape wire.Shape, item wire.Item) error { return wr.add(ctx, shape, item) }
	}
	if err := wr.scanAsAsked(ctx, s); err != nil {
		return err
	}
	if wr.at = s.from.Revision; wr.at == 0 {
		return upstream.BadGateway(errors.New("the kind has no resource versions to watch from"))
	}
	if streamed && wr.options.AllowWatchBookmarks {
		if err := wr.sendBookmark(s.head.Shape, true); err != nil {
			return err
		}
	}
	return wr.subscribe(ctx, false)
}

func (wr *watcher) trackHeld() {
	wr.held = nil
	// No write moves an object to another namespace.
	if _, exact := wr.selectors(wr.view); !exact && !wr.view.Across {
		wr.held = sets.New[string]()
	}
}

func (wr *watcher) hold(_ wire.Shape, item wire.Item) error {
	if wr.held != nil {
		wr.held.Insert(item.Name)
	}
	return nil
}

// add sends an item of a scan, which may have been read long after the view was decided.
func (wr *watcher) add(ctx context.Context, shape wire.Shape, item wire.Item) error {
	if shown, err := wr.shows(ctx, item); !shown {
		return cmp.Or(err, errViewChanged(nil))
	}
	return wr.send(watch.Added, shape, item)
}

func (wr *watcher) send(change watch.EventType, shape wire.Shape, item wire.Item) error {
	if change == watch.Deleted {
		delete(wr.held, item.Name)
	} else {
		_ = wr.hold(shape, item)
	}
	return wr.out.send(wire.Event{Type: change, Shape: shape, Item: item})
}

// subscribe follows the view from where the client is. A view of namespaces reads the whole cluster's
// stream, which is ordered where merged ones would not be, and which all who ask alike can share.
func (wr *watcher) subscribe(ctx context.Context, fresh bool) error {
	request := feedRequest{from: wr.at, fresh: fresh, memory: wr.Memory, namespaces: []string{wr.view.Namespace}}
	request.Path, request.As, request.Header = Path(wr.view.Resource, wr.view.Namespace), wr.lent(), wr.Header
	request.Query, _ = wr.selectors(wr.view)
	request.accept = wr.format.Ask(false, request.Query)
	if wr.view.Across {
		request.shared, request.namespaces, request.As, request.Header = true, wr.view.Namespaces, upstream.SharedReader(), nil
		request.recent = wr.history.recent(wr.Read, wr.at)
	}
	sub, err := wr.feeds.subscribe(ctx, request)
	if err != nil {
		return err
	}
	wr.unsubscribe()
	wr.sub, wr.joined = sub, wr.at
	return wr.out.start(sub.feed.encoding)
}

func (wr *watcher) unsubscribe() {
	if wr.sub != nil {
		wr.feeds.unsubscribe(wr.sub)
	}
}

func (wr *watcher) follow(ctx context.Context) error {
	ticker := time.NewTicker(RecheckPeriod)
	defer ticker.Stop()
	err := wr.drain(ctx)
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-wr.sub.wake:
			err = wr.drain(ctx)
		case <-ticker.C:
			err = wr.tick(ctx)
		}
	}
	return err
}

// tick decides again, and moves to the feed that its kind is moving to. Only just after a drain is the revision recent enough for that.
func (wr *watcher) tick(ctx context.Context) error {
	wr.decided = time.Time{}
	if err := wr.drain(ctx); err != nil {
		return err
	}
	if moved := wr.feeds.merge(wr.sub, wr.at); moved != wr.sub {
		wr.sub, wr.joined = moved, wr.at
	}
	return nil
}

// drain delivers the events that are waiting, each under a current decision.
func (wr *watcher) drain(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := wr.recheck(ctx); err != nil {
			return err
		}
		event, passed, ok, err := wr.sub.next()
		wr.at = max(wr.at, passed)
		_, refused := errors.AsType[*apierrors.StatusError](err)
		switch {
		case ok:
			if err = wr.deliver(ctx, event); errors.Is(err, errOutdated) {
				// The event is read again, under the next decision.
				wr.decided, err = time.Time{}, wr.subscribe(ctx, false)
			}
		case errors.Is(err, errBehind) || refused && !wr.sub.opener:
			// Another client's revision must not cost this one its watch. After a 429, all can share again.
			err = wr.subscribe(ctx, refused && !apierrors.IsTooManyRequests(err))
		case err == nil:
			return wr.out.flush()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (wr *watcher) deliver(ctx context.Context, event wire.Event) error {
	at := parseRevision(event.ResourceVersion)
	if at <= wr.joined && (event.Type != watch.Bookmark || at < wr.joined) {
		return nil
	}
	wr.gains = wr.gains.after(wr.at)
	if event.Type == watch.Bookmark {
		wr.at = max(wr.at, at)
		return wr.bookmark(event.Shape)
	}
	admitted, held := wr.view.Admits(event.Namespace, event.Name, event.Labels) && !wr.gains.hide(event.Item), wr.held.Has(event.Name)
	if admitted {
		if shown, err := wr.shows(ctx, event.Item); !shown {
			return cmp.Or(err, errOutdated)
		}
	}
	switch wr.at = max(wr.at, at); {
	case admitted && wr.held == nil && wr.gains.cover(event.Item):
		return wr.pass(watch.Added, event)
	case admitted && (wr.held == nil || held):
		return wr.pass(event.Type, event)
	case admitted && event.Type != watch.Deleted:
		return wr.pass(watch.Added, event)
	case held:
		return wr.sendDeparture(ctx, event.Name)
	}
	return nil
}

// pass sends a feed's event, which is held for as long as the client takes to read it.
func (wr *watcher) pass(change watch.EventType, event wire.Event) error {
	sending := wr.Memory.Another()
	if err := sending.Take(wr.format.Cost(event.Shape, event.Item)); err != nil {
		return err
	}
	defer sending.Close()
	return wr.send(change, event.Shape, event.Item)
}

func (wr *watcher) bookmark(shape wire.Shape) error {
	if !wr.options.AllowWatchBookmarks {
		return nil
	}
	return wr.sendBookmark(shape, false)
}

func (wr *watcher) sendBookmark(shape wire.Shape, endsList bool) error {
	// A list's shape has its items' kind from its own, which a CRD may name as it likes.
	if wr.view.Kind != "" && shape.APIVersion == wr.view.Resource.GroupVersion().String() {
		shape.Kind = wr.view.Kind
	}
	return wr.out.send(wire.Bookmark(shape, wr.at.String(), endsList))
}
