// Package fair keeps one caller from using up what all share. A Ledger refuses what is past a cap,
// and a Pacer slows down a flood that stays below it.
package fair

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Account is whom something counts against. Both names are shown to the caller.
type Account struct {
	Name string
	// Group is set where one party can make many accounts, as a tenant can make service accounts.
	Group string
}

// Party names whoever can act through the account.
func (a Account) Party() string { return cmp.Or(a.Group, a.Name) }

// Ledger caps how much of one thing each account holds at a time.
type Ledger struct {
	limit, groupLimit int64
	unit              string

	mu   sync.Mutex
	held map[Account]int64
}

// NewLedger gives a group some accounts' limits in all. It takes the unit as a refusal spells it, such as "requests in flight".
func NewLedger(limit, groupShares int64, unit string) *Ledger {
	return &Ledger{limit: limit, groupLimit: min(limit, math.MaxInt64/groupShares) * groupShares, unit: unit, held: map[Account]int64{}}
}

// Tab is what one request holds of a Ledger.
type Tab struct {
	ledger  *Ledger
	account Account
	taken   int64
}

// Open returns a tab that must be closed.
func (l *Ledger) Open(account Account) *Tab { return &Tab{ledger: l, account: account} }

// Take takes nothing if the amount would pass the limit. It then fails with 429, or with 413 if trying again cannot help.
func (t *Tab) Take(amount int64) error {
	return t.takeWithin(amount, t.ledger.limit, t.ledger.groupLimit)
}

// TakeSpare is for what a request can do without. It leaves half of the limit to what others cannot.
func (t *Tab) TakeSpare(amount int64) bool {
	return t.takeWithin(amount, t.ledger.limit/2, t.ledger.groupLimit/2) == nil
}

func (t *Tab) takeWithin(amount, limit, groupLimit int64) error {
	l := t.ledger
	if t.taken+amount > limit {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("this one is over the limit of %d %s", limit, l.unit))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[t.account]+amount > limit {
		return apierrors.NewTooManyRequests(fmt.Sprintf("%s is at the limit of %d %s", t.account.Name, limit, l.unit), 1)
	}
	if group := t.account.Group; group != "" && l.held[Account{Group: group}]+amount > groupLimit {
		return apierrors.NewTooManyRequests(fmt.Sprintf("%s are together at the limit of %d %s", group, groupLimit, l.unit), 1)
	}
	t.add(amount)
	return nil
}

// Reach takes what the tab lacks of the amount.
func (t *Tab) Reach(amount int64) error {
	if amount <= t.taken {
		return nil
	}
	return t.Take(amount - t.taken)
}

// Account returns whose tab it is.
func (t *Tab) Account() Account { return t.account }

// Another opens a tab of the same account, for what is held less long.
func (t *Tab) Another() *Tab { return t.ledger.Open(t.account) }

// Close gives back all that was taken. A nil tab has nothing.
func (t *Tab) Close() {
	if t != nil && t.taken != 0 {
		t.ledger.mu.Lock()
		defer t.ledger.mu.Unlock()
		t.add(-t.taken)
	}
}

func (t *Tab) add(amount int64) {
	t.taken += amount
	t.ledger.add(t.account, amount)
	if t.account.Group != "" {
		t.ledger.add(Account{Group: t.account.Group}, amount)
	}
}

func (l *Ledger) add(account Account, amount int64) {
	if l.held[account] += amount; l.held[account] == 0 {
		delete(l.held, account)
	}
}
