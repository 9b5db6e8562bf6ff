package watch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/fake"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// onModel runs a test on a model cluster in which Ann has the namespaces n0 and n2.
func onModel(t *testing.T, test func(context.Context, *model)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(upstream.WithCredentials(t.Context(), upstream.Credentials{User: fake.User("ann")}))
		defer time.Sleep(time.Minute) // The goroutines that the proxy does not wait for end meanwhile.
		defer stop()
		test(ctx, newModel(t, 0))
	})
}

// watchOnce watches pods as kubectl does, which never resumes. The channel closes when the watch ends.
func (m *model) watchOnce(ctx context.Context) (*modelInformer, <-chan struct{}) {
	informer := &modelInformer{model: m, resource: "pods", store: contents{}}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = informer.watch(ctx)
	}()
	time.Sleep(time.Second)
	return informer, ended
}

// after makes a change under the cluster's lock, and gives the proxy time to act on it.
func (m *model) after(change func()) {
	m.cluster.mu.Lock()
	change()
	m.noteVisible()
	m.cluster.mu.Unlock()
	time.Sleep(5 * time.Second)
}

func (m *model) expectToHold(informer *modelInformer, key string) {
	m.t.Helper()
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	if _, held := informer.store[key]; !held {
		m.t.Errorf("the client holds %v, and not %s", informer.store, key)
	}
}

func hasEnded(ended <-chan struct{}) bool {
	select {
	case <-ended:
		return true
	default:
		return false
	}
}

func TestAWatchOutlastsTheCacheThatItJoined(t *testing.T) {
	onModel(t, func(ctx context.Context, m *model) {
		m.watchOnce(ctx)
		time.Sleep(cacheTimeout - time.Minute)
		late, ended := m.watchOnce(ctx)
		time.Sleep(2 * time.Minute)
		m.after(func() { m.cluster.write("pods", "n0", "x", labels.Set{}) })
		m.expectToHold(late, "n0/x")
		if open := m.watches.UpstreamWatches(); open != 1 {
			t.Errorf("the API server has %v watches", open)
		}

		m.after(m.cluster.closeWatches)
		if !hasEnded(ended) {
			t.Error("the watch stays open although the API server has hung up early")
		}
	})
}

func TestAWatchWaitsForTheBindingsOfAFirstNamespace(t *testing.T) {
	onModel(t, func(ctx context.Context, m *model) {
		m.after(func() {
			m.attach("n0", false)
			m.attach("n2", false)
		})
		informer, ended := m.watchOnce(ctx)
		m.after(func() {
			m.attach("first", true)
			m.bind("first", false)
			m.cluster.write("pods", "first", "x", labels.Set{})
		})
		m.after(func() { m.bind("first", true) })
		m.expectToHold(informer, "first/x")

		m.after(func() { m.bind("first", false) })
		if !hasEnded(ended) {
			t.Error("the watch stays open although Ann has lost her only right")
		}
	})
}
