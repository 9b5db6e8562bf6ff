package views

import (
	"cmp"
	"context"
	"hash/maphash"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

const (
	// replicaLag is how long after we saw a change another replica may still have served the old view.
	replicaLag   = 2 * time.Second
	samplePeriod = 500 * time.Millisecond
	maxSamples   = 4096
	maxReceipts  = 20_000
	// recentFor is well under the 75 s of events that the API server keeps.
	recentFor = 30 * time.Second
)

// history decides whether a watch may resume. A client that holds a revision holds the view it was served
// with. If that view has changed since, no event would tell it, so it must list again.
//
// Either of two things shows that a revision belongs to the present view. This replica served a list
// of that view at or before it. Or the cluster reached it only after every replica had seen the last change.
type history struct {
	receipts *lru.Cache
	seed     maphash.Seed

	mu      sync.RWMutex
	samples []sample
}

// sample says that the cluster had come no further than a revision by some time.
type sample struct {
	taken    time.Time
	revision revision
}

type receiptKey struct {
	caller   filters.Key
	resource schema.GroupResource
}

// receipt has the first list of a view that this replica served, and a late one.
type receipt struct {
	changed     time.Time
	view        uint64
	first, late revision
	lateAt      time.Time
}

func newHistory() *history { return &history{receipts: lru.New(maxReceipts), seed: maphash.MakeSeed()} }

func (h *history) receiptFor(read Read) (receiptKey, receipt, bool) {
	key := receiptKey{read.Caller.Key(), read.GroupResource()}
	present := receipt{changed: read.View.Changed, view: maphash.String(h.seed, read.View.String())}
	stored, _ := h.receipts.Get(key)
	if r, ok := stored.(receipt); ok && r.changed.Equal(present.changed) && r.view == present.view {
		return key, r, true
	}
	return key, present, false
}

// served takes the time at which the list was asked for, since a slow client can make it end at any time after.
func (h *history) served(read Read, at revision, asked time.Time) {
	key, r, known := h.receiptFor(read)
	if at == 0 || r.changed.IsZero() || known && time.Since(r.lateAt) < recentFor/2 {
		return
	}
	r.first, r.late, r.lateAt = cmp.Or(r.first, at), at, asked
	// Or the key would keep the whole URL that it is a part of.
	key.resource = schema.GroupResource{Group: strings.Clone(key.resource.Group), Resource: strings.Clone(key.resource.Resource)}
	h.receipts.Add(key, r)
}

// recent reports a revision that is no older than a list which was asked for a moment ago.
func (h *history) recent(read Read, at revision) bool {
	_, r, _ := h.receiptFor(read)
	return at >= r.late && time.Since(r.lateAt) < recentFor
}

func (h *history) mayResume(read Read, from revision) bool {
	if _, r, known := h.receiptFor(read); known && from >= r.first {
		return true
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	i, _ := slices.BinarySearchFunc(h.samples, read.View.Changed.Add(replicaLag), func(s sample, t time.Time) int { return s.taken.Compare(t) })
	return i < len(h.samples) && from >= h.samples[i].revision
}

// AdmitWhole notes a list that is forwarded whole, or says whether such a watch may resume. One that resumes
// from a filtered list would never learn of the objects that were left out.
func (s *Server) AdmitWhole(caller *filters.Caller, request filters.Request, resumes bool, resourceVersion string) bool {
	read := Read{Request: request, Caller: caller, View: filters.View{Selection: tenancy.Selection{{}}, Changed: caller.ClusterRBACChanged()}}
	if from := parseRevision(resourceVersion); resumes && from != 0 {
		return s.history.mayResume(read, from)
	}
	// We do not read a forwarded list, so its revision is unknown.
	s.history.served(read, 1, time.Now())
	return true
}

// Run samples the cluster's revision after each change to tenancy, until the context ends.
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

func (s *Server) sample(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// Any kind will do: a consistent list, even an empty one, states the revision of the whole store.
	request := upstream.Request{
		Path:  Path(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), ""),
		Query: url.Values{"fieldSelector": {"metadata.name=" + noName}}, As: upstream.SharedReader(),
	}
	answer, err := fetch(ctx, s.client, request, string(wire.JSON))
	if err != nil {
		return err
	}
	defer answer.close()
	head, err := wire.ReadList(answer.Body, answer.encoding, func(wire.Shape, wire.Item) error { return nil })
	if err != nil {
		return err
	}
	h := s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)-maxSamples):], sample{now, parseRevision(head.ResourceVersion)})
	return nil
}
