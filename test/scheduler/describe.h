// Events, actions and worlds as text, for traces and for the scripted tests.
#pragma once

#include <string>

#include "scheduler/world.h"

namespace vrampool::proof {

std::string describe(const scheduler::Action& action);
std::string describe(const scheduler::Event& event);
std::string describe(const scheduler::Row& row);
std::string describe(const Task& task);
std::string describe(const Scenario& scenario);

}  // namespace vrampool::proof
