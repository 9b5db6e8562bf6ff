package reads

import (
	"context"
	"hash/maphash"
	"net/url"
	"slices"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/policy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

const (
	// replicaLag is how long after we saw a change another replica may still have served the old scope.
	replicaLag   = 2 * time.Second
	samplePeriod = 500 * time.Millisecond
	maxSamples   = 4096
	maxReceipts  = 20_000
)

// history decides whether a watch may resume. A client that holds a resourceVersion holds the scope it was served
// with. If that scope has changed since, no event would tell it, so it must list again.
//
// Either of two things shows that a resourceVersion belongs to the present scope. This replica served a list
// of that scope at or before it. Or the cluster reached it only after every replica had seen the last change.
type history struct {
	receipts *lru.Cache
	seed     maphash.Seed

	mu      sync.RWMutex
	samples []sample
}

// sample says that the cluster had come no further than a resourceVersion by some time.
type sample struct {
	taken           time.Time
	resourceVersion resourceVersion
}

// receipt has the first list that this replica served to a caller after a change of their scope.
type receipt struct {
	changed   time.Time
	selection uint64
	first     resourceVersion
	// namespaces is zero unless the list was reviewed so soon after the change that a later review may differ.
	namespaces uint64
}

func newHistory() *history { return &history{receipts: lru.New(maxReceipts), seed: maphash.MakeSeed()} }

// receiptFor returns the stored one, if it is of the same selection, and else one that covers no change.
func (h *history) receiptFor(read policy.Decision) (access.Key, receipt) {
	key, selection := read.Access.Key().With(read.Group, read.Resource), maphash.String(h.seed, read.Scope.Selection.String())
	stored, _ := h.receipts.Get(key)
	if r, ok := stored.(receipt); ok && r.selection == selection && (r.namespaces == 0 || r.namespaces == maphash.String(h.seed, read.Scope.String())) {
		return key, r
	}
	return key, receipt{selection: selection}
}

func (h *history) served(read policy.Decision, at resourceVersion) {
	if key, r := h.receiptFor(read); at != 0 && read.Scope.Changed.After(r.changed) {
		if r.changed, r.first, r.namespaces = read.Scope.Changed, at, 0; read.Scope.Unsettled {
			r.namespaces = maphash.String(h.seed, read.Scope.String())
		}
		h.receipts.Add(key, r)
	}
}

// knows returns a test of whether a client at a resourceVersion is sure to have been served after a change.
func (h *history) knows(read policy.Decision, from resourceVersion) func(changed time.Time) bool {
	_, r := h.receiptFor(read)
	return func(changed time.Time) bool {
		if r.first != 0 && from >= r.first && !changed.After(r.changed) {
			return true
		}
		h.mu.RLock()
		defer h.mu.RUnlock()
		i, _ := slices.BinarySearchFunc(h.samples, changed.Add(replicaLag), func(s sample, t time.Time) int { return s.taken.Compare(t) })
		return i < len(h.samples) && from >= h.samples[i].resourceVersion
	}
}

func (h *history) mayResume(read policy.Decision, from resourceVersion) bool {
	return h.knows(read, from)(read.Scope.Changed)
}

// AdmitUnfiltered notes a list that is forwarded whole, or refuses such a watch if it may not resume. One that resumes
// from a filtered list would never learn of the objects that were left out.
func (s *Server) AdmitUnfiltered(read policy.Decision, query url.Values) error {
	read.Scope = policy.Scope{Selection: access.Selection{{}}, Changed: read.Access.RBACChanged("")}
	from := parseResourceVersion(query.Get("resourceVersion"))
	if read.Verb != "watch" || query.Get("sendInitialEvents") == "true" || from == 0 {
		// We do not read a forwarded list, so its resourceVersion is unknown.
		s.history.served(read, 1)
	} else if !s.history.mayResume(read, from) {
		return errCannotResume()
	}
	return nil
}

func errCannotResume() error {
	return apierrors.NewResourceExpired("what you may see of this kind may have changed since that resource version. List again")
}

// Run samples the cluster's resourceVersion after each change to tenancy, until the context ends.
func (s *Server) Run(ctx context.Context) {
	// due holds the times that still need a sample taken after them.
	var due []time.Time
	changed, ticker := s.store.Changed(), time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for due = append(due, time.Now().Add(replicaLag)); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if latest := s.store.Changed(); latest != changed {
			changed, due = latest, append(due, time.Now().Add(replicaLag))
		}
		if now := time.Now(); len(due) > 0 && now.After(due[0]) && s.sample(ctx, now) == nil {
			due = slices.DeleteFunc(due, now.After)
		}
	}
}

// latest makes a consistent list that is empty. It states the resourceVersion of the whole store, and brings
// the API server's cache of the resource up to that.
func latest(ctx context.Context, client *upstream.Client, path string) (resourceVersion, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request := upstream.Request{Path: path, Query: url.Values{"fieldSelector": {"metadata.name=" + noName}}, Lend: []upstream.Group{upstream.ReadAll}}
	answer, err := fetch(upstream.AsSharedReader(ctx), client, request, string(codec.JSON))
	if err != nil {
		return 0, err
	}
	defer answer.close()
	head, err := codec.ReadList(answer.Body, answer.encoding, func(codec.Shape, codec.Item) error { return nil })
	return parseResourceVersion(head.ResourceVersion), err
}

func (s *Server) sample(ctx context.Context, now time.Time) error {
	// Any kind will do.
	reached, err := latest(ctx, s.client, upstream.Path(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), ""))
	if err != nil {
		return err
	}
	h := s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)-maxSamples):], sample{now, reached})
	return nil
}
