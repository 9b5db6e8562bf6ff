package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantgate/tenantgate/internal/fair"
)

// Limits keep one client from using up the proxy.
type Limits struct {
	BodyBytes, HeaderBytes int64
	// RequestsPerUser counts short requests, and WatchesPerUser watches and other streams.
	RequestsPerUser, WatchesPerUser int64
	// MemoryBytesPerUser counts an estimate of all that those hold in memory, and ListBytesPerUser the lists that we spool.
	MemoryBytesPerUser, ListBytesPerUser int64
	// GroupShares is how many users' limits a tenant's service accounts have together.
	GroupShares int64
	// These are the Share, Abreast, Rate and MaxWait of a fair.Pacer.
	FairRequests, SustainedRequests, PacedRate int
	PacedWait                                  time.Duration

	RequestTimeout, WatchWriteTimeout time.Duration
}

// errorWriteTime is how long after a request's timeout a client gets to take the error.
const errorWriteTime = 5 * time.Second

// withTimeout ends a short request for which the API server or the client has stalled.
func withTimeout(next step, limits Limits) step {
	return func(w http.ResponseWriter, x *exchange) error {
		if x.isStream() {
			return next(w, x)
		}
		deadline, controller := time.Now().Add(limits.RequestTimeout), http.NewResponseController(w)
		ctx, cancel := context.WithDeadline(x.Context(), deadline)
		defer cancel()
		_ = controller.SetWriteDeadline(deadline.Add(errorWriteTime))
		if x.ContentLength != 0 {
			_ = controller.SetReadDeadline(deadline)
		}
		// Whoever answers an error tells by the context whether the client has gone.
		untimed := x.Request
		defer func() { x.Request = untimed }()
		x.Request = x.WithContext(ctx)
		return next(w, x)
	}
}

func headerSize(header http.Header) (lines, size int64) {
	for name, values := range header {
		for _, value := range values {
			lines, size = lines+1, size+int64(len(name)+len(value))
		}
	}
	return lines, size
}

func withSizeLimits(next step, limits Limits) step {
	return func(w http.ResponseWriter, x *exchange) error {
		if _, size := headerSize(x.Header); size+int64(len(x.RequestURI)) > limits.HeaderBytes {
			return statusError(http.StatusRequestHeaderFieldsTooLarge, metav1.StatusReasonRequestEntityTooLarge,
				fmt.Sprintf("the URL and headers are over the limit of %d bytes", limits.HeaderBytes))
		}
		if !x.isProxied() && x.ContentLength != 0 {
			if x.ContentLength > limits.BodyBytes {
				return bodyError(&http.MaxBytesError{Limit: limits.BodyBytes})
			}
			x.Body = http.MaxBytesReader(w, x.Body, limits.BodyBytes)
		}
		return next(w, x)
	}
}

// measureBody reads a body of unstated length, so that one over the limit is refused before any of it is sent on.
func measureBody(x *exchange) error {
	if x.ContentLength >= 0 || x.isProxied() {
		return nil
	}
	data, err := x.body()
	x.Body, x.ContentLength, x.TransferEncoding = io.NopCloser(bytes.NewReader(data)), int64(len(data)), nil
	return err
}

func bodyReader(x *exchange) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		data, err := io.ReadAll(&fair.Meter{From: x.Body, Tab: x.memory, PerByte: perBodyByte})
		return data, bodyError(err)
	})
}

func bodyError(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", tooLarge.Limit))
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); err != nil && !refused {
		return apierrors.NewBadRequest("cannot read the body: " + err.Error())
	}
	return err
}
