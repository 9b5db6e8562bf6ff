package proxy

import (
	"fmt"
	"net/http"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// shares are what each user has a part of.
type shares struct {
	requests, streams, memory, lists *fair.Ledger
	pacer                            *fair.Pacer
}

func newShares(limits Limits) shares {
	ledger := func(limit int64, unit string) *fair.Ledger { return fair.NewLedger(limit, limits.GroupShares, unit) }
	return shares{
		requests: ledger(limits.RequestsPerUser, "requests in flight"),
		streams:  ledger(limits.WatchesPerUser, "open watches and streams"),
		memory:   ledger(limits.MemoryBytesPerUser, "bytes of memory for requests and watches"),
		lists:    ledger(limits.ListBytesPerUser, "bytes of lists in flight. Ask for large ones in pages"),
		pacer:    &fair.Pacer{Share: limits.FairRequests, Abreast: limits.SustainedRequests, Rate: limits.PacedRate, Rest: 4, MaxWait: limits.PacedWait},
	}
}

func (p *proxy) withUserLimits(next step) step {
	return func(w http.ResponseWriter, x *exchange) (err error) {
		account, administrator := p.accountOf(x)
		ledger := p.shares.requests
		if x.isStream() {
			ledger = p.shares.streams
		}
		place := ledger.Open(account)
		if err := place.Take(1); err != nil {
			return err
		}
		defer place.Close()
		x.memory, x.spooled, x.body = p.shares.memory.Open(account), p.shares.lists.Open(account), bodyReader(x)
		defer x.memory.Close()
		defer x.spooled.Close()
		if err := x.memory.Take(costOf(x)); err != nil {
			return err
		}
		if line := (fair.Line{Party: account.Party(), Streams: x.isStream()}); administrator {
			p.shares.pacer.Notice(line.Party)
		} else if x.turn, err = p.shares.pacer.Await(x.Context(), line); err != nil {
			return err
		}
		defer x.turn.End()
		if err := measureBody(x); err != nil {
			return err
		}
		return next(w, x)
	}
}

// accountOf goes by whoever really logged in.
func (p *proxy) accountOf(x *exchange) (account fair.Account, administrator bool) {
	if x.login.Anonymous {
		return fair.Account{Name: "the anonymous caller at " + x.client(), Group: "anonymous callers"}, false
	}
	account.Name = fmt.Sprintf("user %q", x.login.GetName())
	if snapshot, err := p.Store.Snapshot(); err == nil {
		who := snapshot.Standing(x.login.Info)
		if _, administrator = who.Administrator(); !administrator && who.Home() != nil {
			account.Group = "the service accounts of " + who.Home().String()
		}
	}
	return account, administrator
}
