package proxy

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/client-go/kubernetes/scheme"
)

// statusClientClosed is what servers commonly log for a client that went away. Nobody receives it.
const statusClientClosed = 499

type statusCarrier interface {
	error
	apierrors.APIStatus
}

// statusOf leaves the cause of our own failures to the log.
func statusOf(x *exchange, err error) metav1.Status {
	status := apierrors.NewInternalError(errors.New("tenantgate failed; its log has the cause under audit ID " + x.auditID)).Status()
	if known, ok := errors.AsType[statusCarrier](err); ok {
		status = known.Status()
	} else if errors.Is(err, context.DeadlineExceeded) {
		status = apierrors.NewServiceUnavailable("the request timed out, in line or waiting for the API server").Status()
	}
	if errors.Is(err, context.Canceled) && x.Context().Err() != nil {
		if status = apierrors.NewServiceUnavailable("the request was cancelled").Status(); !x.isWatch() {
			status.Code = statusClientClosed
		}
	}
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}

// writeStatus is the one place where an error becomes an answer.
func writeStatus(w http.ResponseWriter, x *exchange, err error) {
	status := statusOf(x, err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	contentType, body := encodeFor(x.Request, &status)
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-cache, private")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(int(status.Code))
	_, _ = w.Write(body) //nolint:gosec // An encoded Status, and never HTML.
}

// encodeFor encodes an object as the client prefers, or else as JSON.
func encodeFor(r *http.Request, object runtime.Object) (contentType string, body []byte) {
	_, serializer, err := negotiation.NegotiateOutputMediaType(r, scheme.Codecs, negotiation.DefaultEndpointRestrictions)
	if err != nil {
		serializer, _ = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	}
	body, _ = runtime.Encode(serializer.Serializer, object)
	return serializer.MediaType, body
}

func statusError(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}
