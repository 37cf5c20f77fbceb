#pragma once

#include <string_view>

namespace tf::host::verification {

// Written for this program, so that models have not learned it by heart. Changing it makes old reports incomparable.
inline constexpr std::string_view kPassage =
    R"(The ferry between the town and the island runs six times a day in summer and twice a day in winter. The crossing takes about forty minutes when the sea is calm, and a little over an hour when the wind blows from the west. Most of the passengers are people who live on the island and work on the mainland, but on market days the deck is also crowded with crates of eggs, sacks of potatoes and the occasional sheep.

For many years the timetable was kept by one woman, who wrote it in chalk on a board beside the ticket office. She did not own a watch. Instead she looked at the height of the water against the harbour wall, because the boat could not leave when the tide was too low. The tide comes in about fifty minutes later each day, since it follows the moon rather than the sun, and so the first departure moved slowly through the morning and then jumped back again. Visitors found this confusing. The people of the island, who had grown up with it, could not understand why anyone would do it differently.

When she retired, the company asked a young engineer to replace the board with a screen. He expected the job to take a week. He downloaded a table of tides, wrote a short program to find the hours when the channel was deep enough, and compared the results with the old records. On most days they agreed to within a few minutes. On some days, however, the boat had sailed when his program said that it should have been stuck in the mud, and on others it had stayed in port for no reason that he could see.

He went to visit her and brought the list with him. She read it at the kitchen table while the kettle boiled. "That was the week of the storm," she said, pointing at the first line. "The wind pushed the water up the bay. And this one was a very cold, clear morning. When the air is heavy, it presses the sea down." She went through the whole list in the same way, and she could explain every line but one.

The engineer added the wind and the air pressure to his program, and the differences almost disappeared. He learned two things from the work. The first was that a model is only as good as the measurements that it has been checked against. The second was that when a careful person disagrees with a computer, it is worth asking the person why. The screen has now been in use for eleven years, and the chalk board still hangs beside it, in case the power fails.
)";

}  // namespace tf::host::verification
