package views

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// provenAfter is how long a feed must have lasted before subscribers move to it.
const provenAfter = time.Second

// feeds lets clients that ask alike share one upstream watch.
type feeds struct {
	client *upstream.Client
	lanes  *lanes
	// open counts all feeds, and sharing the shared ones.
	open, sharing atomic.Int64

	mu     sync.Mutex
	shared map[feedKey][]*feed
}

// feedKey is all that an upstream watch asks for but its revision. It is zero for one that is not shared.
type feedKey struct{ path, query, accept string }

// feedRequest asks for the events after a revision, in some namespaces. A cluster-scoped kind's is "".
type feedRequest struct {
	upstream.Request
	accept     string
	shared     bool
	from       revision
	namespaces []string
	// recent is true if the API server is sure to still have the revision.
	recent bool
	// fresh asks for a new upstream watch even if there is one to join.
	fresh  bool
	memory *fair.Tab
}

func newFeeds(client *upstream.Client) *feeds {
	return &feeds{client: client, lanes: newLanes(), shared: map[feedKey][]*feed{}}
}

// subscribe returns once the API server has accepted the watch.
func (fs *feeds) subscribe(ctx context.Context, request feedRequest) (*subscription, error) {
	s := fs.joinOrOpen(request)
	select {
	case <-s.feed.ready:
	case <-ctx.Done():
		fs.unsubscribe(s)
		return nil, ctx.Err()
	}
	if s.feed.encoding != "" {
		return s, nil
	}
	_, _, _, err := s.next()
	fs.unsubscribe(s)
	if !s.opener {
		request.fresh = true
		return fs.subscribe(ctx, request)
	}
	return nil, err
}

func (fs *feeds) joinOrOpen(request feedRequest) *subscription {
	f := newFeed(request.from)
	if request.shared {
		f.key, f.peers = feedKey{request.Path, request.Query.Encode(), request.accept}, &fs.sharing
		f.selective = request.Query.Has("labelSelector") || request.Query.Has("fieldSelector")
		fs.mu.Lock()
		defer fs.mu.Unlock()
		// Whether a selective feed can be joined depends on hidden events. With an old revision, a 410 would tell.
		if !request.fresh && (request.recent || !f.selective) {
			if s := fs.join(f.key, request); s != nil {
				return s
			}
		}
		fs.shared[f.key] = append(fs.shared[f.key], f)
		fs.sharing.Add(1)
	}
	s := f.join(request.from, request.namespaces, request.memory)
	s.opener = true

	request.Watch, request.Query = true, maps.Clone(request.Query)
	request.Query.Set("watch", "true")
	request.Query.Set("allowWatchBookmarks", "true")
	request.Query.Set("resourceVersion", request.from.String())
	// The feed outlives the request that opened it. The last subscriber to leave ends it.
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(context.Background())
	fs.open.Add(1)
	go func() {
		defer fs.open.Add(-1)
		f.run(ctx, fs.client, request, fs.lanes)
	}()
	return s
}

// join takes a feed that lags only for a request that needs its history.
func (fs *feeds) join(key feedKey, request feedRequest) *subscription {
	for _, upTo := range []revision{fs.foremost(key), 0} {
		if best := fs.deepest(key, 0, upTo); best != nil {
			if s := best.join(request.from, request.namespaces, request.memory); s != nil {
				return s
			}
		}
	}
	return nil
}

// deepest returns the feed that reaches furthest back, among those of some age that have read up to a revision.
// Without that last test, a client that resumed from long ago would make all the others wait for its history.
func (fs *feeds) deepest(key feedKey, age time.Duration, upTo revision) (best *feed) {
	var lowest revision
	for _, f := range fs.shared[key] {
		if floor, head, flowing := f.reach(); flowing && head >= upTo && time.Since(f.opened) >= age && (best == nil || floor < lowest) {
			best, lowest = f, floor
		}
	}
	return best
}

// foremost returns the furthest that a feed which can be joined has read.
func (fs *feeds) foremost(key feedKey) (furthest revision) {
	for _, f := range fs.shared[key] {
		if _, head, flowing := f.reach(); flowing {
			furthest = max(furthest, head)
		}
	}
	return furthest
}

// merge moves a subscriber to the feed that all of its kind are moving to, so that the others close.
func (fs *feeds) merge(s *subscription, at revision) *subscription {
	// Under steady writes no two feeds are ever level, so the other may be one call behind.
	earlier := s.head
	_, s.head, _ = s.feed.reach()
	fs.mu.Lock()
	var moved *subscription
	if len(fs.shared[s.feed.key]) > 1 {
		if best := fs.deepest(s.feed.key, provenAfter, earlier); best != nil && best != s.feed {
			moved = best.join(max(at, s.clear), s.namespaces, s.memory)
		}
	}
	fs.mu.Unlock()
	if moved == nil {
		return s
	}
	fs.unsubscribe(s)
	return moved
}

func (fs *feeds) unsubscribe(s *subscription) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if !s.leave() {
		return
	}
	f := s.feed
	f.cancel()
	f.end(context.Canceled)
	if f.peers == nil {
		return
	}
	fs.sharing.Add(-1)
	if fs.shared[f.key] = slices.DeleteFunc(fs.shared[f.key], func(other *feed) bool { return other == f }); len(fs.shared[f.key]) == 0 {
		delete(fs.shared, f.key)
	}
}
