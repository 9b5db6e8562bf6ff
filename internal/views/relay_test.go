package views

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// The answer has a field that only an untouched relay would keep.
func TestOnlyAnExactListThatStartsRightIsRelayed(t *testing.T) {
	pool, _ := labels.ParseToRequirements("pool=a")
	exact := filters.View{Resource: tenancy.Nodes, Selection: tenancy.Selection{{Labels: pool}}}
	for name, c := range map[string]struct {
		view           filters.View
		pool           string
		relayed, shown bool
	}{
		"an exact selector":          {exact, "a", true, true},
		"which the server ignored":   {exact, "b", false, false},
		"a kind that may ignore one": {filters.View{Resource: tenancy.Tenants, Selection: exact.Selection}, "a", false, true},
		"a view across namespaces":   {filters.View{Resource: tenancy.Nodes, Across: true, Selection: exact.Selection}, "a", false, false},
		"an empty view":              {filters.View{Resource: tenancy.Nodes}, "a", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"kind":"NodeList","untouched":1,"metadata":{"resourceVersion":"7"},"items":[{"metadata":{"name":"the-node","labels":{"pool":%q}}}]}`, c.pool)
			}))
			defer server.Close()
			client, err := upstream.New(&rest.Config{Host: server.URL}, func() {})
			if err != nil {
				t.Fatal(err)
			}
			answer := httptest.NewRecorder()
			err = NewServer(client, nil).Serve(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), Read{
				Request: filters.Request{Verb: "list", GroupVersionResource: c.view.Resource}, View: c.view, Memory: tabOf(1 << 30), Spooled: tabOf(1 << 30),
				Caller: filters.NewCaller(tenancy.Empty(tenancy.Options{}), &user.DefaultInfo{Name: "ann"}),
			})
			if body := answer.Body.String(); err != nil || strings.Contains(body, "untouched") != c.relayed || strings.Contains(body, "the-node") != c.shown {
				t.Errorf("got %s: %v", body, err)
			}
		})
	}
}
