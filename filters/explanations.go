package filters

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/explain"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// WithExplanations answers tenantgate explain about its own caller, in text that tells of no other tenant.
func WithExplanations(next http.Handler, decider decision.Decider, labelsOf decision.LabelReader) http.Handler {
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		decided := decisionOf(r)
		if !asksWhy(decided.Request) || decided.Access == nil {
			next.ServeHTTP(w, r)
			return nil
		}
		if err := upstream.Impersonable(decided.Access.User); err != nil {
			return forbidden(r, err)
		}
		var question explain.Question
		body := http.MaxBytesReader(w, r.Body, explain.MaxQuestionBytes)
		if err := json.NewDecoder(body).Decode(&question); err != nil {
			return bodyError(err)
		}
		explainer := &explain.Explainer{Decider: decider, Access: decided.Access, Labels: labelsOf, Self: true}
		text, err := explainer.Answer(r.Context(), question)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, text)
		return nil
	})
}

func asksWhy(asked authz.Request) bool {
	return asked.Verb == "create" && asked.GroupVersionResource == explain.Resource && asked.Namespace == ""
}
