package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The advice of docs/clients.md is in the provider's block.
const tofuConfiguration = `
provider "kubernetes" {
  ignore_labels      = ["^capsule\\.clastix\\.io/", "^tenantgate\\.io/"]
  ignore_annotations = ["^scheduler\\.alpha\\.kubernetes\\.io/", "^tenantgate\\.io/"]
}

resource "kubernetes_namespace_v1" "app" {
  metadata { name = "@a-tofu" }
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "settings"
    namespace = kubernetes_namespace_v1.app.metadata[0].name
  }
  data = { mode = "fast" }
}
`

func TestOpenTofu(t *testing.T) {
	tofu, w := packaged(t, "opentofu=1.11.5,terraform-provider-kubernetes=3.1.0", "tofu"), newWorld(t)
	// The provider's folder is named after its source.
	plugins := filepath.Join(filepath.Dir(tofu), "..", "plugins")
	provider := got(fs.Glob(os.DirFS(plugins), "*/hashicorp/kubernetes"))[0]
	write := func(configuration string) string {
		source := "terraform {\n  required_providers { kubernetes = { source = \"" + provider + "\" } }\n}"
		return filepath.Dir(w.site.Write(w.real("@tofu/main.tf"), []byte(source+w.real(configuration))))
	}
	dir := write(tofuConfiguration)
	run := func(commandLine string) output {
		return w.ann.run(tofu, "-chdir="+dir+" "+commandLine+" -no-color", "", "KUBE_CONFIG_PATH="+w.ann.kubeconfig(), "CHECKPOINT_DISABLE=1")
	}
	run("init -plugin-dir=" + plugins).succeeds()
	run("apply -auto-approve").succeeds("2 added")
	run("plan -detailed-exitcode").succeeds("No changes")

	// Without the advice, the provider tries to remove our keys each time.
	write(strings.ReplaceAll(tofuConfiguration, "ignore_", "# "))
	run("apply -auto-approve").succeeds("1 changed")
	equal(t, "its tenant", w.admin.get(namespaces + "/@a-tofu").meta().Labels[tenantLabel], "@a")
	run("destroy -auto-approve").succeeds("2 destroyed")
}

func TestPythonWatches(t *testing.T) {
	python, w := packaged(t, "python-kubernetes=35.0.0", "python"), newWorld(t)
	const script = `
from kubernetes import client, config, watch
config.load_kube_config()
for event in watch.Watch().stream(client.CoreV1Api().list_config_map_for_all_namespaces, timeout_seconds=60):
    print(event["type"], event["object"].metadata.namespace, event["object"].metadata.name, flush=True)
`
	w.configMap("@a-1/first", "@b-1/hidden")
	next := w.ann.follow(python, "-c", script)
	equal(t, "the first event", next(), "ADDED @a-1 first")
	w.configMap("@b-1/later", "@a-2/second")
	equal(t, "the next", next(), "ADDED @a-2 second")
	w.namespace("@a-1", "@b")
	equal(t, "after a move", next(), "DELETED @a-1 first")
}

func TestSternFollowsAllNamespaces(t *testing.T) {
	stern, w := packaged(t, "stern=1.34.0", "stern"), newWorld(t)
	k := w.runWeb()
	defer close(k.logs)
	w.pod("@b-1", "web", "@n-a")
	for _, namespace := range []string{"@b-1", "@a-1"} {
		const running = `{status: {containerStatuses: [{name: c, image: i, imageID: i, containerID: "test://1", ready: true, restartCount: 0, state: {running: {}}}]}}`
		w.admin.patch(namespaces+"/"+namespace+"/pods/web/status", running).succeeds()
	}
	next := w.ann.follow(stern, "--all-namespaces", "--color=never", "web")
	contains(t, next(), "+ @a-1 web")
	equal(t, "the log so far", next(), "@a-1 web c first")
	k.logs <- "second"
	equal(t, "the next line", next(), "@a-1 web c second")
}

// follow starts a client, and returns a function that waits for its next line.
func (a *actor) follow(program string, arguments ...string) (next func() string) {
	command := a.w.site.Command(a.w.Context(), a.kubeconfig(), program, arguments...)
	output := got(command.StdoutPipe())
	command.Stderr = command.Stdout
	nextLine := a.launch(command, output)
	return func() string { return nextLine(patience) }
}
