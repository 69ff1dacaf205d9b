#include "textflag.h"

TEXT ·shiftClock(SB), NOSPLIT, $0
	LEAQ ·shifted(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET

// The C convention: DI names the clock, and SI points to a timespec.
TEXT ·shifted(SB), NOSPLIT|NOFRAME, $0
	MOVQ  $228, AX // clock_gettime
	SYSCALL
	TESTL DI, DI   // CLOCK_REALTIME
	JNZ   done
	MOVQ  ·shift(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)

done:
	RET
