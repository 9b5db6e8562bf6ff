package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenantgate/tenantgate/internal/upstream"
)

// maxLogged bounds each piece of a client's text in a log line.
const maxLogged = 256

// observed starts an exchange, and ends it with its answer, its metrics and its log line.
func (p *proxy) observed(next step) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		x := &exchange{auditID: r.Header.Get(auditv1.HeaderAuditID), forwardedFor: p.forwardedFor(r)}
		if x.auditID == "" {
			x.auditID = uuid.NewString()
		}
		w.Header().Set(auditv1.HeaderAuditID, x.auditID)
		var err error
		x.info, err = classify(r, p.Limits)
		ctx := context.WithValue(request.WithRequestInfo(r.Context(), x.info), exchangeKey{}, x)
		answer := &recorder{ResponseWriter: w}
		if x.isWatch() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(p.Draining, cancel)()
			answer.patience = p.Limits.WatchWriteTimeout
		}
		x.Request = r.WithContext(ctx)
		if x.isStream() {
			// Starting a stream costs as much as a list does, but keeping it open does not.
			answer.streaming = func() { x.turn.End() }
		}
		open := p.Metrics.opened(x)

		defer func() {
			open.Dec()
			crash := recover()
			if crash != nil && crash != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too.
				err = fmt.Errorf("panic: %v\n%s", crash, debug.Stack())
			}
			if crash != nil && err == nil && !answer.failed && x.Context().Err() == nil {
				err = upstream.BadGateway(errors.New("the answer broke off"))
			}
			midway := answer.code != 0
			switch {
			case err == nil:
			case !midway:
				writeStatus(answer, x, err)
			case answer.failed:
				answer.code = statusClientClosed
			default:
				// An answer that breaks is counted as what it would have been.
				answer.code = int(statusOf(x, err).Code)
			}
			p.record(x, answer, err, time.Since(started))
			// Once the status has gone out, breaking the connection is the only way left to say that this is not all.
			if err != nil && midway || err == nil && crash != nil {
				panic(http.ErrAbortHandler)
			}
		}()
		if err != nil {
			err = apierrors.NewBadRequest("the path names no resource")
			return
		}
		err = next(answer, x)
	})
}

func (p *proxy) record(x *exchange, answer *recorder, err error, took time.Duration) {
	code := cmp.Or(answer.code, http.StatusOK)
	if event := x.errorEvent; event != nil && err == nil && http.StatusText(int(event.Status().Code)) != "" {
		code, err = int(event.Status().Code), event
	}
	p.Metrics.closed(x, code, took)

	attributes := make([]slog.Attr, 0, 16)
	add := func(key, value string) {
		if value != "" {
			attributes = append(attributes, slog.String(key, value[:min(len(value), maxLogged)]))
		}
	}
	if x.login != nil {
		u := cmp.Or(x.user, x.login.Info)
		if add("user", u.GetName()); x.impersonations != nil {
			add("impersonator", x.login.GetName())
		}
	}
	attributes = append(attributes, slog.String("tenant", tenantsOf(x)))
	add("verb", x.info.Verb)
	if x.info.IsResourceRequest {
		add("resource", x.attributes().GroupResource().String())
		add("subresource", x.info.Subresource)
		add("namespace", x.info.Namespace)
		add("name", x.info.Name)
	} else {
		add("path", x.info.Path)
	}
	add("decision", x.decision.Action.String())
	add("auditID", x.auditID)
	add("client", x.forwardedFor)
	attributes = append(attributes, slog.Int("code", code), slog.Float64("seconds", took.Seconds()))
	level := slog.LevelInfo
	if code >= http.StatusInternalServerError && err != nil {
		level = slog.LevelError
		attributes = append(attributes, slog.String("error", err.Error()))
	} else if err != nil {
		add("error", err.Error())
	}
	p.Log.LogAttrs(x.Context(), level, "request", attributes...)
}

func tenantsOf(x *exchange) string {
	if x.caller == nil {
		return ""
	}
	var names []string
	for _, tenant := range x.caller.Owned {
		names = append(names, tenant.Name)
	}
	if home := x.caller.Home(); home != nil && !x.caller.Owns(home) {
		names = append(names, home.Name)
	}
	return strings.Join(names, ",")
}
