package views

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

func tabOf(bytes int64) *fair.Tab {
	return fair.NewLedger(bytes, 1, "bytes").Open(fair.Account{Name: "ann"})
}

// A token opens only for its own list, and only as it was made.
func FuzzContinueToken(f *testing.F) {
	f.Add("a-1", "name", "junk", uint64(7))
	f.Add("", "\x00", "", uint64(0))
	f.Fuzz(func(t *testing.T, namespace, name, other string, at uint64) {
		made := position{Revision: revision(at), Namespace: namespace, Name: "x" + name}
		token := made.token("ann")
		if opened, err := parseToken(token, "ann"); err != nil || opened != made && utf8.ValidString(namespace) && utf8.ValidString(name) {
			t.Fatalf("%+v came back as %+v: %v", made, opened, err)
		}
		if _, err := parseToken(token, "ann"+other+"!"); err == nil {
			t.Fatal("another's token was accepted")
		}
		if _, err := parseToken(token+"A"+other, "ann"); err == nil {
			t.Fatal("a changed token was accepted")
		}
		_, _ = parseToken(other, "ann")
	})
}

// Anyone can seal a token. Whatever it says, and even if the API server answers with everything,
// only the view's namespaces are asked for, and only their objects come out.
func FuzzForgedPosition(f *testing.F) {
	f.Add("a", "c", "", uint64(7), int64(1))
	f.Add("../b", "c", "cursor&labelSelector=x", uint64(0), int64(0))
	f.Add("b", "", "x", uint64(1), int64(2))
	var strayed atomic.Pointer[url.URL]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		namespace := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/"), "/pods")
		if !slices.Contains([]string{"a", "c", noNamespace}, namespace) || r.URL.Query().Has("labelSelector") {
			strayed.Store(r.URL)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[{"metadata":{"namespace":"a","name":"x","resourceVersion":"1"}},
			{"metadata":{"namespace":"b","name":"x","resourceVersion":"2"}},{"metadata":{"namespace":"c","name":"x","resourceVersion":"3"}}]}`)
	}))
	f.Cleanup(server.Close)
	client, err := upstream.New(&rest.Config{Host: server.URL}, func() {})
	if err != nil {
		f.Fatal(err)
	}
	view := filters.View{Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}, Across: true, Namespaces: []string{"a", "c"}}
	f.Fuzz(func(t *testing.T, namespace, name, cursor string, at uint64, limit int64) {
		rd := &read{Server: &Server{client: client}, Read: Read{Memory: tabOf(1 << 30), Spooled: tabOf(1 << 30)}, format: wire.MetadataOnly()}
		if err := rd.parseOptions(nil); err != nil {
			t.Fatal(err)
		}
		s := rd.newScan(view, 0, func(_ wire.Shape, item wire.Item) error {
			if item.Namespace == "b" {
				t.Error("an object of another tenant came out")
			}
			return nil
		})
		s.from, s.limit = position{revision(at), namespace, name, cursor}, max(0, limit%5)
		if err := s.run(t.Context()); err != nil || strayed.Load() != nil || name == "" && s.count == 0 {
			t.Errorf("%d objects, having asked for %v: %v", s.count, strayed.Load(), err)
		}
	})
}

// Whatever the query, what goes upstream selects nothing outside the view, and is nothing but selectors.
func FuzzQuery(f *testing.F) {
	for _, query := range []string{"labelSelector=pool%3Db", "labelSelector=&labelSelector=pool", "labelSelector=pool+in+(a,b),!x", "fieldSelector=a%3Db%5C,c&watch=1"} {
		f.Add(query)
	}
	pool, _ := labels.ParseToRequirements("pool=a")
	view := filters.View{Selection: tenancy.Selection{{Labels: pool}}}
	f.Fuzz(func(t *testing.T, raw string) {
		query, _ := url.ParseQuery(raw)
		rd := &read{}
		if rd.parseOptions(query) != nil {
			return
		}
		sent, _ := rd.selectors(view)
		received, _ := url.ParseQuery(sent.Encode())
		selector, err := labels.Parse(received.Get("labelSelector"))
		if len(received) > 2 || err == nil && (selector.Matches(labels.Set{"pool": "b"}) || selector.Matches(labels.Set{})) {
			t.Fatalf("%q became %q", raw, sent)
		}
	})
}
