package main

import (
	"fmt"
	"os"

	"github.com/prometheus/procfs"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

// meter adds up how far a reading rises while it runs.
type meter float64

func (m *meter) start(read func() float64) (stop func()) {
	before := read()
	return func() { *m += meter(read() - before) }
}

func (m *meter) per(requests *samples) float64 { return float64(*m) / float64(len(requests.latencies)) }

func (b *bench) upstreamRequests() float64 {
	return b.proxy.Metric("tenantgate_upstream_requests_total")
}

// cpuOf reads a process's CPU time in milliseconds, which is zero but on Linux.
func cpuOf(process *cluster.Process) func() float64 {
	return func() float64 {
		proc, _ := procfs.NewProc(process.PID())
		stat, _ := proc.Stat()
		return stat.CPUTime() * 1000
	}
}

// bytesReadBy reads how much a process has taken from its sockets and files, which is zero but on Linux.
func bytesReadBy(process *cluster.Process) func() float64 {
	return func() float64 {
		proc, _ := procfs.NewProc(process.PID())
		traffic, _ := proc.IO()
		return float64(traffic.RChar)
	}
}

// resident is memory in bytes. The total counts the pages of the program's own file that the kernel has mapped.
type resident struct{ total, file uint64 }

func (r resident) String() string {
	if r.total == 0 {
		return "known only on Linux"
	}
	return fmt.Sprintf("%d MiB, of which %d are the program's file", r.total>>20, r.file>>20)
}

// takePeakMemory returns the highest resident set since the last call.
func takePeakMemory(process *cluster.Process) resident {
	proc, _ := procfs.NewProc(process.PID())
	status, err := proc.NewStatus()
	const resetPeak = "5"
	if err != nil || os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", proc.PID), []byte(resetPeak), 0) != nil {
		return resident{}
	}
	return resident{status.VmHWM, status.RssFile}
}
