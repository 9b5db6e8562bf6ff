package views

import (
	"io"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// Budget says whom a read's bytes count against.
type Budget struct {
	Account fair.Account
	// Lists counts whole lists, and Objects the single objects that are in memory to be tested or sent.
	Lists, Objects *fair.Ledger
}

func (b Budget) openObjects() *fair.Tab { return b.Objects.Open(b.Account) }

// gauge charges for an object as its bytes come, so that many readers cannot all take in a large one
// before the first is refused.
type gauge struct {
	budget  Budget
	from    io.Reader
	tab     *fair.Tab
	pending int64
	refusal error
}

// gauge returns one that must be closed.
func (b Budget) gauge(from io.Reader) *gauge {
	return &gauge{budget: b, from: from, tab: b.openObjects()}
}

func (g *gauge) Read(buffer []byte) (int, error) {
	if g.refusal != nil {
		return 0, g.refusal
	}
	n, err := g.from.Read(buffer)
	g.pending += int64(n)
	if g.refusal = g.tab.Reach(g.pending); g.refusal != nil {
		return 0, g.refusal
	}
	return n, err
}

// reuse marks the end of an object whose buffer the next will use, so that the largest stays charged.
func (g *gauge) reuse() { g.pending = 0 }

// handOver marks the end of an object that lives on, and returns its charge.
func (g *gauge) handOver() *fair.Tab {
	charge := g.tab
	g.tab, g.pending = g.budget.openObjects(), 0
	return charge
}

func (g *gauge) close() { g.tab.Close() }
