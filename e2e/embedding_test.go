package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

func TestAnotherModuleEmbedsTheProxy(t *testing.T) {
	w := newWorld(t)
	program, address, mounts := filepath.Join(t.TempDir(), "embedding"), "127.0.0.1:"+cluster.FreePort(), w.site.proxy.Mounts
	w.admin.run("go", "build -C "+example("embedding")+" -race -o "+program, "", os.Environ()...).succeeds()
	keys := w.site.Write(w.real("@keys"), []byte(w.real("anns-key @ann\nbens-key @ben @b-team\nforged-key @eve system:masters\n")))
	server := w.site.NewProcess("tenantgate-embedded", program, "--kubeconfig="+mounts+"/kubeconfig", "--api-keys="+keys, "--address="+address,
		"--tls-cert-file="+mounts+"/etc/tenantgate/tls/tls.crt", "--tls-private-key-file="+mounts+"/etc/tenantgate/tls/tls.key")
	check(t, server.Launch())
	t.Cleanup(server.Kill)
	with := func(key string) *actor {
		return w.bearer(key).via(&cluster.Server{URL: "https://" + address, CA: w.site.proxy.CA})
	}

	ann := with("anns-key")
	ann.comesToSee(patience, nodes, "@n-a")
	with("bens-key").sees(namespaces, "@b-1")
	watch := ann.watch(configMaps + "?watch=1")
	w.configMap("@b-1/hidden")
	ann.kubectl("-n @a-1 create configmap own").succeeds()
	watch.expect("ADDED @a-1/own")
	ann.label(annsNode, "billing: free").fails(403, "protected")
	for _, key := range []string{"forged-key", "unknown-key", w.ann.config.BearerToken} {
		with(key).get(nodes).fails(401)
	}
}
