package reads

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tenantgate/tenantgate/internal/upstream"
)

// watchCaches holds the shared caches. One resource has one for each format, since only the API server can make
// a Table or the protobuf of a kind that we do not know. It has a second while a client that resumed from before
// the ring catches up.
type watchCaches struct {
	client *upstream.Client
	// open counts the upstream watches, shared or not.
	open atomic.Int64

	mu sync.Mutex
	// shared has the oldest first.
	shared map[cacheKey][]*watchCache
}

type cacheKey struct {
	path, accept, includeObject string
	last                        bool
}

// source is what a watcher needs of the API server.
type source struct {
	upstream.Request
	accept string
	// shared is false for a request that has selectors, and is made as the caller.
	shared bool
	// last asks for a watch that ends within seconds, after a bookmark of the present. A replica that has just started accepts no older one.
	last bool
	// emptyPath is a collection of the same resource that costs little to list.
	emptyPath  string
	namespaces []string
}

func newWatchCaches(client *upstream.Client) *watchCaches {
	return &watchCaches{client: client, shared: map[cacheKey][]*watchCache{}}
}

// watch returns a watcher of the events after a resourceVersion, once the API server has accepted the watch.
func (cs *watchCaches) watch(ctx context.Context, s source, from resourceVersion) (*watcher, error) {
	for {
		w := cs.joinOrOpen(ctx, s, from)
		select {
		case <-w.cache.ready:
		case <-ctx.Done():
			w.stop()
			return nil, ctx.Err()
		}
		if w.cache.encoding != "" {
			return w, nil
		}
		if _, _, err := w.next(); !w.failedForAnother(err) {
			return nil, err
		}
	}
}

func (cs *watchCaches) joinOrOpen(ctx context.Context, s source, from resourceVersion) *watcher {
	var key cacheKey
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if s.shared {
		key = cacheKey{s.Path, s.accept, s.Query.Get("includeObject"), s.last}
		if w := joinOldest(cs.shared[key], from, s.namespaces); w != nil {
			return w
		}
		// It outlives the request that opens it.
		ctx = upstream.AsSharedReader(context.Background())
	}
	c := newWatchCache(key, from)
	if ctx, c.cancel = context.WithCancel(ctx); s.shared {
		cs.shared[key] = append(cs.shared[key], c)
	}
	w := c.join(from, s.namespaces)

	s.Watch, s.Query = true, maps.Clone(s.Query)
	s.Query.Set("watch", "true")
	s.Query.Set("allowWatchBookmarks", "true")
	s.Query.Set("resourceVersion", from.String())
	cs.open.Add(1)
	go func() {
		defer cs.close(c)
		if s.last {
			// The API server sends a bookmark two seconds before the timeout.
			s.Query.Set("timeoutSeconds", "4")
			_, _ = latest(ctx, cs.client, cmp.Or(s.emptyPath, s.Path))
		}
		c.reflect(ctx, cs.client, s.Request, s.accept)
	}()
	return w
}

func joinOldest(caches []*watchCache, from resourceVersion, namespaces []string) *watcher {
	for _, c := range caches {
		if w := c.join(from, namespaces); w != nil {
			return w
		}
	}
	return nil
}

func (cs *watchCaches) close(c *watchCache) {
	cs.open.Add(-1)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.shared[c.key] = slices.DeleteFunc(cs.shared[c.key], func(other *watchCache) bool { return other == c }); len(cs.shared[c.key]) == 0 {
		delete(cs.shared, c.key)
	}
}

// caughtUp returns a watcher of an older cache, if one has the events after a resourceVersion and is not behind.
func (cs *watchCaches) caughtUp(w *watcher, at resourceVersion) *watcher {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	caches, reached := cs.shared[w.cache.key], w.cache.reached()
	older := slices.Clone(caches[:max(0, slices.Index(caches, w.cache))])
	return joinOldest(slices.DeleteFunc(older, func(c *watchCache) bool { return c.reached() < max(1, reached) }), at, w.namespaces)
}
