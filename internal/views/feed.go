package views

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// A feed keeps some bytes of recent events. In a shared one they let a client join from the revision of its list.
const (
	backlogPerSubscriber = 32 << 10
	maxBacklog           = 2 << 20
	// spareBacklog is divided among the shared feeds, since a client can make any number by varying a selector.
	spareBacklog = 32 << 20
)

// readCost is how many times its size an event takes while it is read: a buffer that has doubled, and a copy.
const readCost = 3

// feed is one upstream watch, whose events any number of subscribers read in order, each at its own pace.
type feed struct {
	key feedKey
	// peers counts the shared feeds. It is nil in one that is not shared.
	peers  *atomic.Int64
	opened time.Time
	cancel context.CancelFunc
	// ready closes once the API server has answered, which sets encoding or err.
	ready    chan struct{}
	encoding wire.Encoding

	mu sync.Mutex
	// room wakes the reader when a full backlog has been read by someone.
	room   sync.Cond
	events []wire.Event
	size   int
	// overhang is the charge for what the feed keeps past its backlog.
	overhang *fair.Tab
	// dropped counts the events before events[0], and floor is the revision of the last of them.
	dropped int
	floor   revision
	// furthest counts the events that the fastest subscriber has read.
	furthest    int
	err         error
	subscribers map[*subscription]struct{}
	payer       *subscription
	// byNamespace holds whom an event should wake. The others come by on their next tick.
	byNamespace map[string][]*subscription
}

func newFeed(from revision) *feed {
	f := &feed{
		floor: from, opened: time.Now(), ready: make(chan struct{}),
		subscribers: map[*subscription]struct{}{}, byNamespace: map[string][]*subscription{},
	}
	f.room.L = &f.mu
	return f
}

func (f *feed) run(ctx context.Context, client *upstream.Client, request feedRequest) {
	answer, err := fetch(ctx, client, request.Request, request.accept)
	if err != nil {
		f.end(err)
		close(f.ready)
		return
	}
	defer answer.Body.Close()
	f.encoding = answer.encoding
	close(f.ready)
	body := &gauge{from: answer.Body, open: f.openCharge, cost: readCost}
	defer body.close()
	f.end(wire.ReadEvents(body, answer.encoding, func(event wire.Event) error {
		if err := body.parsed(event.Item); err != nil {
			return err
		}
		return f.add(event, body.handOver())
	}))
}

// openCharge says who pays for an event while it is read: the opener, who may have many feeds, or else another subscriber.
func (f *feed) openCharge() *fair.Tab {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.payer.memory.Another()
}

// add closes the charge for the event once it has room for it.
func (f *feed) add(event wire.Event, charge *fair.Tab) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.size > f.backlog() && f.err == nil {
		// The fastest subscriber sets the pace, so a slow one delays nobody else.
		if f.furthest > f.dropped || f.wantsOldest() == nil {
			f.dropOldest()
		} else {
			f.wakeAll()
			f.room.Wait()
		}
	}
	charge.Close()
	f.events, f.size = append(f.events, event), f.size+event.Size()
	if event.Type != watch.Bookmark {
		for _, s := range f.byNamespace[event.Namespace] {
			s.signal()
		}
	}
	f.trim()
	return f.err
}

func (f *feed) backlog() int {
	size := len(f.subscribers) * backlogPerSubscriber
	if f.peers != nil {
		size = max(size, spareBacklog/max(1, int(f.peers.Load())))
	}
	return min(size, maxBacklog)
}

// trim drops what is past the backlog, unless a subscriber wants it and can pay for it.
func (f *feed) trim() {
	f.overhang.Close()
	for backlog := f.backlog(); f.size > backlog; {
		s := f.wantsOldest()
		if s == nil {
			f.dropOldest()
			continue
		}
		f.overhang = s.memory.Another()
		if s.lost = f.overhang.Take(int64(f.size - backlog)); s.lost == nil {
			return
		}
		if !s.wants(&f.events[len(f.events)-1]) {
			// Another tenant's event is what does not fit. That may cost this subscriber its place, but not its watch.
			s.lost = errBehind
		}
	}
}

func (f *feed) wantsOldest() *subscription {
	for _, s := range f.byNamespace[f.events[0].Namespace] {
		if s.cursor <= f.dropped && s.lost == nil {
			return s
		}
	}
	return nil
}

func (f *feed) dropOldest() {
	oldest := &f.events[0]
	for _, s := range f.byNamespace[oldest.Namespace] {
		if s.cursor <= f.dropped {
			s.lost = cmp.Or(s.lost, errBehind)
		}
	}
	f.size, f.floor = f.size-oldest.Size(), parseRevision(oldest.ResourceVersion)
	*oldest = wire.Event{}
	f.events, f.dropped = f.events[1:], f.dropped+1
}

func (f *feed) end(err error) {
	if failure, ok := errors.AsType[*wire.ErrorEvent](err); ok {
		if status, ok := upstream.DecodeStatus(failure.Status); ok {
			err = status
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
	f.wakeAll()
	f.room.Signal()
}

func (f *feed) wakeAll() {
	for s := range f.subscribers {
		s.signal()
	}
}

// reach returns the oldest revision that the feed can serve from, and false once it has ended.
func (f *feed) reach() (revision, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.floor, f.err == nil
}
