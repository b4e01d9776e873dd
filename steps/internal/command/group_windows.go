package command

import (
	"errors"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// runAsGroup uses a job whose processes end when its handle closes, as at this process's death.
func runAsGroup(program *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(job) //nolint:errcheck // Nothing follows from that.
	if err := setLimits(job, windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err != nil {
		return err
	}
	// Suspended, it can start no child before it is in the job.
	program.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := program.Start(); err != nil {
		return err
	}
	var joinErr error
	err = program.Process.WithHandle(func(process uintptr) {
		if joinErr = windows.AssignProcessToJobObject(job, windows.Handle(process)); joinErr == nil {
			if status, _, _ := resumeProcess.Call(process); status != 0 {
				joinErr = windows.NTStatus(status)
			}
		}
	})
	if err = errors.Join(err, joinErr); err != nil {
		_, _ = program.Process.Kill(), program.Wait()
		return err
	}
	if err = program.Wait(); !succeeded(err) {
		return err
	}
	return setLimits(job, 0)
}

func setLimits(job windows.Handle, flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// A program that asks to leave the job may, as one may leave a process group.
	limits.BasicLimitInformation.LimitFlags = flags | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}
