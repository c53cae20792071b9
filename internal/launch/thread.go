package launch

// NeedsThread reports whether a Run must stay on the thread that joined the job,
// as it must where the program initialised MPI itself.
func (j *Job) NeedsThread() bool { return j.comm != nil && (j.adopted || !j.comm.Library.Owned()) }
