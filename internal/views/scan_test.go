package views

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

func TestRequestsGoSideBySideOnlyUnpacedAndWithMemoryForThem(t *testing.T) {
	var open atomic.Int64
	var overlapped atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open.Add(1) > 1 {
			overlapped.Store(true)
		}
		for i := 0; i < 100 && strings.Contains(r.URL.Path, "/slow-") && !overlapped.Load(); i++ {
			time.Sleep(5 * time.Millisecond)
		}
		open.Add(-1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[]}`)
	}))
	defer server.Close()
	client, err := upstream.New(&rest.Config{Host: server.URL}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	run := func(view filters.View, memory int64, paced bool) error {
		rd := &read{Server: &Server{client: client}, Read: Read{Memory: tabOf(memory), Paced: paced}, format: wire.MetadataOnly()}
		_ = rd.parseOptions(nil)
		return rd.newScan(view, 0, nil).run(t.Context())
	}
	across := filters.View{Across: true, Namespaces: []string{"a", "slow-1", "slow-2"}}
	for _, c := range []struct {
		memory          int64
		paced, overlaps bool
	}{{4 * connectionCost, false, true}, {3 * connectionCost, false, false}, {4 * connectionCost, true, false}} {
		overlapped.Store(false)
		if err := run(across, c.memory, c.paced); err != nil || overlapped.Load() != c.overlaps {
			t.Errorf("%+v: requests overlapped: %t, %v", c, overlapped.Load(), err)
		}
	}
	pool, _ := labels.ParseToRequirements("pool=a")
	rack, _ := labels.ParseToRequirements("rack=b")
	union := filters.View{Selection: tenancy.Selection{{Labels: pool}, {Labels: rack}}}
	if enough, less := run(union, 2*connectionCost, false), run(union, connectionCost, false); enough != nil || !apierrors.IsRequestEntityTooLargeError(less) {
		t.Errorf("a union with enough memory: %v, and with less: %v", enough, less)
	}
}
