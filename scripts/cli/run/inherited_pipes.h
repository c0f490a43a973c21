/* Whoever is at the other end of a pipe or a socket must see it when the program closes its own. */
#pragma once

/* Puts /dev/null in the place of those that this process inherited, except for stderr. */
void inherited_pipes_leave(void);
