/* What a recording says about the process that made it. */
#pragma once

/* Notes the command, the host, the processor and the settings. */
void facts_note_process(void);
/* Notes the rank that the environment gives now, and returns it; -1 if there is none. */
int facts_note_rank(void);
/* Notes it again if this is a worker, which may have recorded before it set its own. */
void facts_note_late_rank(void);
