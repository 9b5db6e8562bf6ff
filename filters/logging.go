package filters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// maxLogged bounds each piece of a client's text in a log line.
const maxLogged = 256

// WithLogging writes one line for each request, counts it if there is a registerer, and answers a panic with 500.
func WithLogging(next http.Handler, log *slog.Logger, registerer prometheus.Registerer) http.Handler {
	metrics := newMetrics(registerer)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		info := infoOf(r)
		e := &logEntry{answer: recorder{ResponseWriter: w}}
		r = r.WithContext(context.WithValue(r.Context(), entryKey{}, e))
		open := metrics.opened(info)
		defer func() {
			open.Dec()
			crash := recover()
			abort := crash != nil && e.recovered(r, crash)
			code := e.outcome()
			took := time.Since(started)
			metrics.closed(info, e.decision.Action, code, took)
			e.write(r, log, code, took)
			if abort {
				panic(http.ErrAbortHandler)
			}
		}()
		next.ServeHTTP(&e.answer, r)
	})
}

// logEntry is what the filters leave for the log line. None of them reads it to decide anything.
type logEntry struct {
	answer             recorder
	user, impersonator string
	decision           decision.Decision
	err                error
	errCode            int
	// cause is why a stream was ended, or what its last event said. It may come from another goroutine.
	cause atomic.Pointer[apierrors.StatusError]
}

type entryKey struct{}

// entryOf returns a request's entry in the log. Where there is no logging, it returns an entry that nobody reads.
func entryOf(r *http.Request) *logEntry {
	if e, ok := r.Context().Value(entryKey{}).(*logEntry); ok {
		return e
	}
	return &logEntry{}
}

// ended notes why an answer that began well did not end so.
func (e *logEntry) ended(cause error) {
	status, ok := errors.AsType[*apierrors.StatusError](cause)
	if ok && http.StatusText(int(status.Status().Code)) != "" {
		e.cause.CompareAndSwap(nil, status)
	}
}

// recovered notes a panic, and reports whether it is too late to answer it.
func (e *logEntry) recovered(r *http.Request, crash any) (abort bool) {
	switch {
	case crash != http.ErrAbortHandler: //nolint:errorlint // net/http compares it so too.
		e.err = fmt.Errorf("panic: %v\n%s", crash, debug.Stack())
	case e.err == nil && e.cause.Load() == nil && !e.answer.failed && r.Context().Err() == nil:
		e.err = upstream.BadGateway(errors.New("the answer broke off"))
	default:
		return true
	}
	status := statusOf(r, e.err)
	e.errCode = int(status.Code)
	abort = e.answer.code != 0
	if !abort {
		writeStatus(&e.answer, r, status)
	}
	return abort
}

// outcome counts an answer that broke as what it would have been.
func (e *logEntry) outcome() (code int) {
	switch cause := e.cause.Load(); {
	case cause != nil:
		e.err = cause
		return int(cause.Status().Code)
	case e.err != nil && e.answer.failed:
		return statusClientClosed
	}
	return cmp.Or(e.errCode, e.answer.code, http.StatusOK)
}

func (e *logEntry) write(r *http.Request, log *slog.Logger, code int, took time.Duration) {
	info := infoOf(r)
	attributes := make([]slog.Attr, 0, 16)
	add := func(key, value string) {
		if value != "" {
			attributes = append(attributes, slog.String(key, value[:min(len(value), maxLogged)]))
		}
	}
	add("user", e.user)
	add("impersonator", e.impersonator)
	attributes = append(attributes, slog.String("tenant", tenantsOf(e.decision.Access)))
	add("verb", info.Verb)
	if info.IsResourceRequest {
		add("resource", info.attributes().GroupResource().String())
		add("subresource", info.Subresource)
		add("namespace", info.Namespace)
		add("name", info.Name)
	} else {
		add("path", info.Path)
	}
	add("decision", e.decision.Action.String())
	add("auditID", info.auditID)
	add("client", info.forwardedFor)
	attributes = append(attributes, slog.Int("code", code), slog.Float64("seconds", took.Seconds()))
	level := slog.LevelInfo
	if code >= http.StatusInternalServerError && e.err != nil {
		level = slog.LevelError
		attributes = append(attributes, slog.String("error", e.err.Error()))
	} else if e.err != nil {
		add("error", e.err.Error())
	}
	log.LogAttrs(r.Context(), level, "request", attributes...)
}

func tenantsOf(who *tenancy.UserAccess) string {
	if who == nil {
		return ""
	}
	return strings.Join(who.TenantNames(), ",")
}
