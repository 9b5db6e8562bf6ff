package views

import (
	"context"
	"hash/maphash"
	"io"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// lanes make feeds take turns at reading large events, so that thousands cannot all hold one. Charging for it
// would not do: the event may be another tenant's, and a refusal would tell of it.
type lanes struct {
	seed maphash.Seed
	all  [61]*semaphore.Weighted
}

func newLanes() *lanes {
	l := &lanes{seed: maphash.MakeSeed()}
	for i := range l.all {
		l.all[i] = semaphore.NewWeighted(2)
	}
	return l
}

// of goes by the set of parties that a feed serves. So one party's feeds share a lane, and one with others in it most likely has another.
func (l *lanes) of(f *feed) *semaphore.Weighted {
	f.mu.Lock()
	defer f.mu.Unlock()
	parties := sets.New[string]()
	for s := range f.subscribers {
		parties.Insert(s.memory.Account().Party())
	}
	var sum uint64
	for party := range parties {
		sum += maphash.String(l.seed, party)
	}
	return l.all[sum%uint64(len(l.all))]
}

// intake reads a feed's events, the large ones in its lane.
type intake struct {
	ctx  context.Context //nolint:containedctx // Read takes none.
	from io.Reader
	lane func() *semaphore.Weighted

	pending int
	turn    *semaphore.Weighted
}

func (in *intake) Read(buffer []byte) (int, error) {
	if in.pending > fair.Unjudged && in.turn == nil {
		lane := in.lane()
		if err := lane.Acquire(in.ctx, 1); err != nil {
			return 0, err
		}
		in.turn = lane
	}
	n, err := in.from.Read(buffer)
	in.pending += n
	return n, err
}

// done marks the end of an event, or of the stream.
func (in *intake) done() {
	if in.turn != nil {
		in.turn.Release(1)
	}
	in.pending, in.turn = 0, nil
}
