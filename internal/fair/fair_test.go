package fair

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestLedger(t *testing.T) {
	const groupShares = 5
	ledger := NewLedger(10, groupShares, "things")
	var tabs []*Tab
	take := func(account Account, amount int64, refusal string) {
		t.Helper()
		tab := ledger.Open(account)
		tabs = append(tabs, tab)
		if err := tab.Take(amount); refusal == "" && err != nil || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%+v takes %d: %v", account, amount, err)
		}
	}
	ann := Account{Name: "ann"}
	take(ann, 11, "this one is over the limit of 10 things")
	take(ann, 9, "")
	take(ann, 2, "ann is at the limit of 10 things")
	take(ann, 1, "")
	take(Account{Name: "ben"}, 10, "")
	for i := range groupShares {
		take(Account{fmt.Sprint("robot ", i), "robots"}, 10, "")
	}
	take(Account{"one more", "robots"}, 1, "robots are together at the limit of 50 things")
	take(Account{"one more", "others"}, 1, "")
	for _, tab := range tabs {
		tab.Close()
	}
	if len(ledger.held) > 0 {
		t.Errorf("still held: %v", ledger.held)
	}
}

func TestWhatIsSpareLeavesHalf(t *testing.T) {
	ledger := NewLedger(10, 2, "things")
	open := func(name string) *Tab { return ledger.Open(Account{name, "robots"}) }
	if !open("a").TakeSpare(5) || open("a").TakeSpare(1) || !open("b").TakeSpare(5) || open("c").TakeSpare(1) {
		t.Errorf("held: %v", ledger.held)
	}
	if err := open("a").Take(5); err != nil {
		t.Errorf("the other half: %v", err)
	}
}

var ann = Line{Party: "ann"}

// burst returns how long it takes to serve requests that come at once.
func burst(t *testing.T, pacer *Pacer, line Line, requests, cost int, each time.Duration) time.Duration {
	started := time.Now()
	var serving sync.WaitGroup
	for range requests {
		serving.Go(func() {
			turn, err := pacer.Await(t.Context(), line)
			if err != nil {
				t.Error(err)
				return
			}
			turn.Costs(cost)
			time.Sleep(each)
			turn.End()
		})
	}
	serving.Wait()
	return time.Since(started)
}

func TestPacer(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		before               string
		since                time.Duration
		strict               bool
		requests, cost, rest int
		each, want           time.Duration
	}{
		"alone":                     {before: "ann", requests: 12, each: ms, want: ms},
		"the other has left":        {before: "ben", since: activeFor, requests: 12, each: ms, want: ms},
		"within the share":          {before: "ben", requests: 2, each: ms, want: ms},
		"past it, in single file":   {before: "ben", requests: 12, each: ms, want: 10 * ms},
		"with a rest after each":    {before: "ben", requests: 12, rest: 2, each: ms, want: 28 * ms},
		"which the rate cuts short": {before: "ben", requests: 12, rest: 2, each: 5 * ms, want: 95 * ms},
		"alone, but strict":         {before: "ann", strict: true, requests: 12, each: ms, want: 10 * ms},
		"slow ones go at the rate":  {before: "ben", requests: 12, each: time.Second, want: time.Second + 90*ms},
		"costly ones hold the line": {before: "ben", requests: 12, cost: 5, each: time.Second, want: time.Second + 450*ms},
		"but not without end":       {before: "ben", requests: 4, cost: 1000, each: time.Second, want: time.Second + maxCost*10*ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pacer := &Pacer{Share: 2, Abreast: 2, Rate: 100, Rest: c.rest, Strict: c.strict}
				burst(t, pacer, Line{Party: c.before}, 1, 1, c.since)
				if took := burst(t, pacer, ann, c.requests, c.cost, c.each); took != c.want || len(pacer.lines) > 0 {
					t.Errorf("took %s, not %s, and left %v", took, c.want, pacer.lines)
				}
			})
		})
	}
}

func TestALineThatIsNeverIdleGoesTwoAbreast(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		beside           string
		busy, each, want time.Duration
	}{
		"a burst":                  {"ben", sustainedAfter, 5 * ms, 5 * ms},
		"more than a burst":        {"ben", 2 * sustainedAfter, 5 * ms, 15 * ms},
		"alone":                    {"ann", 2 * sustainedAfter, 5 * ms, 5 * ms},
		"slow ones go at the rate": {"ben", 2 * sustainedAfter, time.Second, time.Second + 20*ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pacer := &Pacer{Share: 8, Abreast: 2, Rate: 100, Rest: 4}
				first, _ := pacer.Await(t.Context(), ann)
				defer first.End()
				if first.Paced() {
					t.Error("the first stood in line")
				}
				time.Sleep(c.busy)
				pacer.Notice(c.beside)
				if took := burst(t, pacer, ann, 6, 1, c.each); took != c.want {
					t.Errorf("took %s, not %s", took, c.want)
				}
				last, _ := pacer.Await(t.Context(), ann)
				defer last.End()
				if want := c.beside == "ben" && c.want < activeFor; last.Paced() != want {
					t.Errorf("one more stood in line: %t", last.Paced())
				}
			})
		})
	}
}

func TestALineHoldsUpNobodyElseAndCanBeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer := &Pacer{Share: 1, Abreast: 1, Rate: 1, Strict: true}
		var slow sync.WaitGroup
		slow.Go(func() { burst(t, pacer, ann, 1, maxCost, time.Hour) })
		synctest.Wait()
		slow.Go(func() { burst(t, pacer, ann, 1, maxCost, time.Hour) })
		synctest.Wait()
		if took := burst(t, pacer, Line{Party: "ben"}, 1, 1, 0); took != 0 {
			t.Errorf("ben waited %s", took)
		}
		if took := burst(t, pacer, Line{Party: "ann", Streams: true}, 1, 1, 0); took != 0 {
			t.Errorf("ann's stream waited %s", took)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := pacer.Await(ctx, ann); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("one that left got %v", err)
		}
		slow.Wait()
		if len(pacer.lines) > 0 {
			t.Errorf("left behind: %v", pacer.lines)
		}
	})
}

func TestALongLineRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost, waiters = 5, 3
		pacer := &Pacer{Share: 1, Abreast: 1, Rate: 1, MaxWait: ((waiters-1)*cost + 1) * time.Second, Strict: true}
		var slow sync.WaitGroup
		defer slow.Wait()
		// One is within the share, and one has its turn.
		for range 1 + waiters {
			slow.Go(func() { burst(t, pacer, ann, 1, cost, time.Hour) })
			synctest.Wait()
		}
		slow.Go(func() {
			if took := burst(t, pacer, ann, 1, cost, 0); took <= pacer.MaxWait {
				t.Errorf("the last to be let in waited only %s, so its turn shows nothing", took)
			}
		})
		synctest.Wait()
		asked := time.Now()
		if _, err := pacer.Await(t.Context(), ann); !apierrors.IsTooManyRequests(err) || time.Since(asked) != 0 {
			t.Errorf("after %s, one more got %v", time.Since(asked), err)
		}
		time.Sleep(2 * pacer.MaxWait)
		burst(t, pacer, ann, 1, cost, 0)
	})
}

func TestALinesUsualCostFollowsItsLatestRequests(t *testing.T) {
	var l line
	for range 1000 {
		l.note(maxCost)
	}
	if l.note(1); l.usualCost() < maxCost/2 {
		t.Errorf("one cheap request made it %.1f", l.usualCost())
	}
	for range 3 * costMemory {
		l.note(1)
	}
	if l.usualCost() > 2 {
		t.Errorf("many left it at %.1f", l.usualCost())
	}
}

// At the default flags, whatever stays under the rate.
func TestASteadyClientKeepsUp(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		perSecond, cost int
		takes, hiccup   time.Duration
	}{
		"with seven in flight":      {95, 1, 75 * ms, 75 * ms},
		"after a hiccup":            {80, 1, 20 * ms, time.Second},
		"with costly requests, too": {16, 5, 100 * ms, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pacer := &Pacer{Share: 8, Abreast: 1, Rate: 100, Rest: 4}
				var serving sync.WaitGroup
				took := make([]time.Duration, 30*c.perSecond)
				for i := range took {
					pacer.Notice("ben")
					each := c.takes
					if i/c.perSecond == 20 {
						each = c.hiccup
					}
					serving.Go(func() { took[i] = burst(t, pacer, ann, 1, c.cost, each) })
					time.Sleep(time.Second / time.Duration(c.perSecond))
				}
				if serving.Wait(); took[len(took)-1] != c.takes {
					t.Errorf("after 30 s, a request takes %s", took[len(took)-1])
				}
			})
		})
	}
}
