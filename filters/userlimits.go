package filters

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/limit"
	"github.com/tenantgate/tenantgate/internal/peer"
	"github.com/tenantgate/tenantgate/internal/serving"
	"github.com/tenantgate/tenantgate/tenancy"
)

// All users together may hold as much of lists as one may. Past that, a few may still hold a little each, so that
// one cannot stop everyone's lists. The chart requests the sum.
const spareDisk, spareUsers = 32 << 20, 8

// parallelLists is how many of one user's lists of a path are worked on at a time. That keeps a flood's queue out of
// everyone's way.
const parallelLists = 16

// WithUserLimits caps what each user has open, and ends the heaviest users' requests when the process runs short of
// memory. It counts by the authenticated user, not the impersonated one. With a store, a tenant's service accounts
// count together.
func WithUserLimits(next http.Handler, limits Limits, store *tenancy.Store) http.Handler {
	limits = limits.WithDefaults()
	requests := limit.NewCap(limits.RequestsPerUser, limits.ServiceAccountShares, "requests in flight")
	streams := limit.NewCap(limits.WatchesPerUser, limits.ServiceAccountShares, "open watches and streams")
	lists := limit.NewCap(limits.ListBytesPerUser, limits.ServiceAccountShares,
		"bytes of lists in flight. Ask for large ones in pages")
	disk := limit.NewCap(limits.ListBytesPerUser, 1, "bytes of lists on disk")
	spare := limit.NewCap(spareDisk, spareUsers, "")
	memory := limit.NewMemoryGuard(limits.MemoryBytes)
	listing := &keyed.Semaphore{Size: parallelLists}
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		info := infoOf(r)
		account := accountOf(r, store)
		serving.CountAgainst(r.Context(), account.Party())
		out := &deadlineWriter{ResponseWriter: w}
		open := requests
		if info.isStream() {
			open = streams
		}
		if info.isWatch() {
			out.timeout = limits.WatchWriteTimeout
		}
		place := open.Hold(account)
		used := &usage{
			spool: lists.Hold(account),
			disk:  disk.Hold(limit.Account{Name: "this replica"}),
			spare: spare.Hold(limit.Account{Name: account.Party(), Group: "all"}),
		}
		if err := place.Set(1); err != nil {
			return err
		}
		defer place.Release()
		defer used.spool.Release()
		defer used.disk.Release()
		defer used.spare.Release()

		ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), usageKey{}, used))
		defer cancel(nil)
		r = r.WithContext(ctx)
		done, err := memory.Admit(account.Party(), sheddable(out, r, used, cancel))
		if err != nil {
			return err
		}
		defer done()
		if info.Verb == "list" {
			// Those whom one dashboard impersonates do not wait for each other.
			release, err := listing.Acquire(ctx,
				account.Name+"\n"+r.Header.Get(authenticationv1.ImpersonateUserHeader)+"\n"+r.URL.Path)
			if err != nil {
				Error(w, r, err)
				return nil
			}
			// A client that reads slowly does not hold up the next list.
			out.beforeWrite = sync.OnceFunc(release)
			defer out.beforeWrite()
		}
		if err := measureBody(r); err != nil {
			Error(w, r, err)
		} else {
			next.ServeHTTP(out, r)
		}
		return nil
	})
}

func accountOf(r *http.Request, store *tenancy.Store) limit.Account {
	u, _ := callerOf(r)
	if u == nil {
		return limit.Account{
			Name: "the anonymous caller at " + peer.Client(infoOf(r).forwardedFor), Group: "anonymous callers",
		}
	}
	account := limit.Account{Name: fmt.Sprintf("user %q", u.GetName())}
	if store == nil || !strings.HasPrefix(u.GetName(), serviceaccount.ServiceAccountUsernamePrefix) {
		return account
	}
	if snapshot, err := store.Snapshot(); err == nil {
		who := snapshot.UserAccess(u)
		if _, administrator := who.NamedAdministrator(); !administrator && who.AccountTenant() != nil {
			account.Group = "the service accounts of " + who.AccountTenant().String()
		}
	}
	return account
}

// sheddable describes a request to the memory guard.
func sheddable(w *deadlineWriter, r *http.Request, used *usage, cancel context.CancelCauseFunc) *limit.Request {
	// An idle watch takes about as much as 2 KiB of selectors or header lines once parsed, or 16 KiB of a body.
	size := int(headerSize(r)>>11 + min(max(0, r.ContentLength), 4<<20)>>14)
	stream := infoOf(r).isStream()
	uploads := r.ContentLength != 0
	entry := entryOf(r)
	return &limit.Request{
		Weight: func() int {
			if stream && !uploads && !w.writing.Load() && !used.unsharedWatch.Load() {
				return size + 1
			}
			return size + limit.Busy
		},
		End: func(cause error) {
			if r.Method != http.MethodGet {
				// After a 429, a client would send again a write that may have been made.
				cause = apierrors.NewServiceUnavailable(cause.Error())
			}
			entry.ended(cause)
			cancel(cause)
			// A cancelled context does not reach a handler that waits for its client.
			response := http.NewResponseController(w.ResponseWriter)
			if uploads {
				_ = response.SetReadDeadline(time.Now())
			}
			if w.writing.Load() {
				_ = response.SetWriteDeadline(time.Now())
			}
		},
	}
}
