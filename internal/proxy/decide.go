package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/views"
)

func (p *proxy) withDecision(next step) step {
	return func(w http.ResponseWriter, x *exchange) (err error) {
		for {
			began := time.Now()
			if x.decision, err = p.decide(x); err != nil {
				return err
			}
			// A right is lent by a recent snapshot. The reviews that took so long are cached the next time.
			lends := x.decision.Action == filters.GuardNode || x.decision.Action == filters.Filter && !x.decision.View.Across
			if !lends || time.Since(began) < views.RecheckPeriod {
				return next(w, x)
			}
		}
	}
}

func (p *proxy) decide(x *exchange) (filters.Decision, error) {
	asked := x.attributes()
	if x.login.Anonymous || !x.info.IsResourceRequest {
		return filters.Decision{Action: filters.Forward}, nil
	}
	// The old /watch/ paths are watches whatever their method, and for custom resources the API server serves them so.
	if x.isWatch() && x.Method != http.MethodGet {
		return filters.Decision{}, apierrors.NewMethodNotSupported(asked.GroupResource(), x.Method)
	}
	snapshot, err := p.snapshot()
	if err != nil {
		if asked.NeedsTenancy() || selfReviewOf(asked) != nil {
			return filters.Decision{}, err
		}
		return filters.Decision{Action: filters.Forward}, nil
	}
	x.caller = filters.NewCaller(snapshot, x.user)
	if x.as.Own.Impersonate.UserName != "" {
		x.caller.Acting = p.Groups.acting(x.user)
	}
	decision, err := p.Decider.Decide(x.Context(), x.caller, asked)
	if decision.Action != filters.Forward && err == nil {
		// A token's identity is first put into headers here, where the proxy is about to lend a right.
		if err := authn.Impersonable(x.user); err != nil {
			return filters.Decision{}, forbidden(x, err)
		}
	}
	return decision, err
}

func (p *proxy) snapshot() (*tenancy.Snapshot, error) {
	snapshot, err := p.Store.Snapshot()
	if err != nil {
		return nil, apierrors.NewServiceUnavailable("tenantgate is not ready: " + err.Error())
	}
	return snapshot, nil
}

// requester returns whoever logged in, as the API server would judge their right to impersonate.
func (p *proxy) requester(x *exchange, snapshot *tenancy.Snapshot) *filters.Caller {
	requester := filters.NewCaller(snapshot, x.login.Info)
	if x.login.Token == "" {
		requester.Acting = p.Groups.acting(x.login.Info)
	}
	return requester
}

func (f GroupFilter) acting(u user.Info) user.Info {
	return &user.DefaultInfo{Name: u.GetName(), UID: u.GetUID(), Groups: f.apply(u.GetGroups()), Extra: u.GetExtra()}
}

// redecider returns a function that takes an open watch through authentication, impersonation and the decision again.
func (p *proxy) redecider(x *exchange) func(context.Context) (filters.Decision, error) {
	caller, asked, last := x.caller, x.attributes(), x.decision
	return func(ctx context.Context) (filters.Decision, error) {
		snapshot, err := p.snapshot()
		if err = errors.Join(err, x.login.Recheck(ctx)); err != nil {
			return filters.Decision{}, err
		}
		for _, right := range x.impersonations {
			if allowed, err := p.Decider.Allowed(ctx, p.requester(x, snapshot), right); !allowed {
				return filters.Decision{}, errors.Join(err, forbidden(x, errImpersonationRevoked))
			}
		}
		if caller.Current(snapshot) {
			return last, nil
		}
		later := caller.At(snapshot)
		decision, err := p.Decider.Decide(ctx, later, asked)
		if err == nil {
			caller, last = later, decision
		}
		return decision, err
	}
}

// shows returns a function that tests one object of an open watch, by a snapshot that is still recent when it answers.
func (p *proxy) shows(x *exchange) func(context.Context, filters.Object) (bool, error) {
	caller, asked := x.caller, x.attributes()
	return func(ctx context.Context, object filters.Object) (bool, error) {
		for {
			began := time.Now()
			snapshot, err := p.snapshot()
			if err != nil {
				return false, err
			}
			if snapshot != caller.Snapshot {
				caller = caller.At(snapshot)
			}
			if shown, err := p.Decider.Shows(ctx, caller, asked, object); !shown || time.Since(began) < views.RecheckPeriod {
				return shown, err
			}
		}
	}
}
