package list

import (
	"context"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/storage"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/history"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Lister reads the objects in a scope from the API server.
type Lister struct {
	client  *upstream.Client
	store   tenancy.Source
	decider decision.Decider
	history *history.History
	// large holds, for a resource, how many namespaces it was lately too large to be read whole for.
	large *cache.LRUExpireCache
	// aggregated holds, for a group and version, whether another server than the API server serves it.
	aggregated *cache.Expiring
}

// NewLister returns a Lister that reads through the client.
func NewLister(client *upstream.Client, store tenancy.Source, decider decision.Decider, past *history.History) *Lister {
	return &Lister{
		client:     client,
		store:      store,
		decider:    decider,
		history:    past,
		large:      cache.NewLRUExpireCache(1024),
		aggregated: cache.NewExpiring(),
	}
}

// Visitor is called for each object of a list, in order. An error ends the list.
type Visitor func(codec.Shape, codec.Item) error

// Result describes a list that has been visited.
type Result struct {
	Head codec.Head
	// Version is that of the list. It is zero if the API's resourceVersions are no numbers.
	Version upstream.Version
	// Count is how many objects were visited.
	Count int64
}

// Walk visits the objects that a query selects in a scope, at a resourceVersion or with zero at the latest.
// It reads under the proxy's grant, so the caller's right to the whole scope must be established.
func (l *Lister) Walk(
	ctx context.Context, query Query, scope decision.Scope, at upstream.Version, visit Visitor,
) (Result, error) {
	p := l.newPager(query, scope, visit)
	p.from.ResourceVersion = at
	err := p.run(ctx)
	return p.result(), err
}

// WalkLatest is Walk of a decision's scope at the latest resourceVersion, from which the caller may then watch.
func (l *Lister) WalkLatest(ctx context.Context, query Query, decided decision.Decision, visit Visitor) (Result, error) {
	p := l.newPager(query, decided.Scope, visit)
	err := l.pageLatest(ctx, p, decided)
	return p.result(), err
}

// pageLatest serves a request for any resourceVersion, or for one that is not older than some. An older version than
// the latest might be from before the scope last changed, and a watch could not resume from it.
func (l *Lister) pageLatest(ctx context.Context, p *pager, decided decision.Decision) error {
	if err := p.run(ctx); err != nil {
		return withoutToken(err)
	}
	latest := p.from.ResourceVersion
	if asked := p.query.Version; latest != 0 && latest < asked {
		return storage.NewTooLargeResourceVersionError(uint64(asked), uint64(latest), 1)
	}
	l.history.NoteServed(decided, p.head.ResourceVersion)
	return nil
}

// IsEmpty reports whether a query selects nothing in a scope at a resourceVersion. It reads under the proxy's grant.
func (l *Lister) IsEmpty(ctx context.Context, query Query, scope decision.Scope, at upstream.Version) (bool, error) {
	p := l.newPager(query.MetadataOnly(), scope, func(codec.Shape, codec.Item) error { return nil })
	p.from.ResourceVersion = at
	p.limit = 1
	err := p.run(ctx)
	return p.count == 0, err
}
